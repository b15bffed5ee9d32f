import shutil
import subprocess
import sys

from surglake.lake import Lake
from tests.numbered_videos import write_video

# Each says when its imports are done, and all start on the same signal.
SCRIPT = """
import sys
import surglake_jobs.ingest
from surglake_cli.app import main
print(flush=True)
sys.stdin.read()
main()
"""


def test_four_overlapping_ingests_leave_each_video_once(s3_folder, tmp_path):
    videos = [write_video(tmp_path / f"v{n}.mp4", 25, first=100 * n) for n in range(8)]
    lake, processes = Lake(s3_folder), []
    for part in range(4):
        (folder := tmp_path / f"part{part}").mkdir()
        mine = [shutil.copy(video, folder) and video.stem for video in videos[part : part + 5]]
        rows = "".join(f"{name},0,2,Open\n{name},2,5,Close\n" for name in mine)
        (folder / "labels.csv").write_text(f"video,start,end,phase\n{rows}")
        command = [sys.executable, "-c", SCRIPT, "ingest", folder, "--dataset", "d", "--lake", s3_folder]
        processes.append(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.close()
    assert [process.wait(200) for process in processes] == [0] * 4

    for table, rows in {"videos": 1, "frames": 5, "phase_labels": 2}.items():
        counts = lake.sql(f"SELECT video_id, count(*) FROM {table} GROUP BY ALL").to_pydict().values()
        assert dict(zip(*counts, strict=True)) == {video.stem: rows for video in videos}
    assert len(lake.frames("d")) == len(lake.videos("d")) == 8
    assert lake.dataset().phases == ["Open", "Close"]
