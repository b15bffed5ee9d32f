"""Video inside DICOM files, which pydicom writes here."""

import pytest
from pydicom import Dataset, FileMetaDataset
from pydicom.encaps import itemize_fragment
from pydicom.uid import (
    MPEG2MPML,
    MPEG2MPMLF,
    MPEG4HP41,
    MPEG4HP41F,
    JPEGBaseline8Bit,
    VideoEndoscopicImageStorage,
)

from surglake.ingestion import ingest
from surglake.storage import Location
from surglake.video import probe
from surglake_schemas.errors import SurglakeError
from surglake_schemas.settings.ingest import IngestSettings
from tests.case_folder import shown
from tests.numbered_videos import write_video

SECRETS = {
    "PatientName": "Zqxjkv^Wvbnm",
    "PatientID": "QX90817263",
    "PatientBirthDate": "19310417",
    "InstitutionName": "Klinik Yxcvb",
    "SOPInstanceUID": "1.2.826.0.1.3680043.8.498.777123",
}
STREAMS = {
    "h264 in mp4": ("v.mp4", "libx264", MPEG4HP41, MPEG4HP41F),
    "h264 in a transport stream": ("v.ts", "libx264", MPEG4HP41, MPEG4HP41F),
    "bare mpeg-2": ("v.m2v", "mpeg2video", MPEG2MPML, MPEG2MPMLF),
    "mpeg-2 in a program stream": ("v.mpg", "mpeg2video", MPEG2MPML, MPEG2MPMLF),
}


def write_dicom(path, stream, syntax, fragments=1):
    data = Dataset()
    data.update(SECRETS | {"SOPClassUID": VideoEndoscopicImageStorage, "FrameTime": 40})
    data.file_meta = FileMetaDataset()
    data.file_meta.TransferSyntaxUID = syntax
    icon = Dataset()
    icon.add_new("PixelData", "OB", b"\0\0\1\xb3" * 5000)
    data.IconImageSequence = [icon]
    data["IconImageSequence"].is_undefined_length = True
    stream += b"\0" * (len(stream) % 2)
    size = 2 * -(-len(stream) // (2 * fragments))
    pieces = [b"", *(stream[start : start + size] for start in range(0, len(stream), size))]
    data.add_new("PixelData", "OB", b"".join(map(itemize_fragment, pieces)))
    data["PixelData"].is_undefined_length = True
    path.parent.mkdir(exist_ok=True)
    data.save_as(path, enforce_file_format=True, implicit_vr=False, little_endian=True, force_encoding=False)
    return path


def test_each_kind_of_stream_gives_its_own_frames_and_no_tag_enters_the_lake(lake, tmp_path):
    expected = {}
    for n, (name, codec, whole, fragmented) in enumerate(STREAMS.values()):
        stream = write_video(tmp_path / name, 75, 25, codec=codec, first=100 * n, seed=n).read_bytes()
        write_dicom(tmp_path / f"d/whole{n}.dcm", stream, whole)
        write_dicom(tmp_path / f"d/IM{n}", stream, fragmented, fragments=7)
        expected |= {f"{kind}{n}": [100 * n, 100 * n + 25, 100 * n + 50] for kind in ("whole", "IM")}
    write_dicom(tmp_path / "d/still.dcm", b"\xff\xd8", JPEGBaseline8Bit)
    report = ingest(lake, Location.of(tmp_path / "d"), "d", IngestSettings())
    assert report.ok and report.warnings[0].startswith("1 DICOM files were left out")
    assert {video_id: shown(lake, video_id) for video_id in report.added} == expected
    assert all(video.duration_s == pytest.approx(3) for video in lake.videos())
    stored = str(lake.sql("FROM videos").to_pylist()).encode() + repr(vars(report)).encode()
    stored += b"".join(file.location.read_bytes() for file in lake.root.walk())
    assert not [value for value in SECRETS.values() if value.encode() in stored]


def test_a_file_that_is_cut_off_or_holds_no_video_is_refused_in_plain_words(tmp_path):
    stream = write_video(tmp_path / "v.ts", 100, 25).read_bytes()
    whole = write_dicom(tmp_path / "a.dcm", stream, MPEG4HP41F, fragments=3).read_bytes()
    (tmp_path / "a.dcm").write_bytes(whole[: -len(stream) // 2])
    assert 1 < probe(Location.of(tmp_path / "a.dcm")).duration_s < 3
    for size in (140, 300, 520, 900, len(whole) - len(stream) - 45):
        (tmp_path / "a.dcm").write_bytes(whole[:size])
        with pytest.raises(SurglakeError, match=r"a\.dcm is a DICOM file"):
            probe(Location.of(tmp_path / "a.dcm"))
    with pytest.raises(SurglakeError, match="no MPEG-2"):
        probe(Location.of(write_dicom(tmp_path / "b.dcm", b"\xff\xd8", JPEGBaseline8Bit)))
