"""What a recorder's framing costs the default model, leaving out each of cholec80-mini's surgeries in turn.

    python -m benchmarks.framings FOLDER [--every N] [--seeds N] [FRAMING ...]

FOLDER keeps the lake, as for `leave_one_out`, and the trunk's outputs (0.2 MB a frame). The finder sees every
sample. With `--every N`, the backbone sees only each Nth, whose features then stand for those in between, in
the unframed video too.
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.leave_one_out import DATASET, fold_models, open_lake
from benchmarks.theatre_framings import FRAMINGS, framed, framings_of
from benchmarks.trunk_memo import memoise_trunk
from surglake.inference.encoding import Encoding
from surglake.inference.features import FeatureExtractor
from surglake.inference.pictures import views_for
from surglake.inference.recognizer import Recognizer
from surglake.timeline import phase_ids


def encode(extractor, jpegs, views, every):
    shown, size = (jpegs[::every], views[::every]), extractor.batch_size
    pieces = [
        extractor.encode(*(part[at : at + size] for part in shown)) for at in range(0, len(shown[0]), size)
    ]
    vectors = Encoding.join(pieces).vectors.repeat(every, axis=0)[: len(jpegs)]
    return Encoding(vectors, has_signal=np.array([view.has_signal for view in views]))


def fold_accuracies(lake, held_out, models, framings, every):
    """By row of the table, the mean over seeds."""
    backbone, recognizers = models[0].parents["backbone"], list(map(Recognizer, models))
    extractor, video_id = FeatureExtractor(backbone), lake.videos(DATASET)[held_out].video_id
    rows = lake.frames(DATASET)[video_id].read(["time_s", "jpeg"])
    truth = phase_ids(
        lake.labels.read(DATASET)[video_id], rows["time_s"].to_numpy(), models[0].manifest.phases
    )

    def accuracy(jpegs, every):
        views = views_for(backbone.manifest, jpegs, None)
        encoding = encode(extractor, jpegs, views, every)
        return 100 * np.mean([each.run([encoding]).phase_ids == truth for each in recognizers])

    jpegs = rows["jpeg"].to_pylist()
    yield "every sample", accuracy(jpegs, 1)
    yield "unframed", accuracy(jpegs, every)
    for name in framings or FRAMINGS:
        drawn = list(map(framed, jpegs, framings_of(name, len(jpegs)), range(len(jpegs))))
        yield name, accuracy(drawn, every)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("framings", nargs="*", metavar="FRAMING", help=", ".join(FRAMINGS))
    parser.add_argument("--every", type=int, default=1)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_intermixed_args()
    memoise_trunk(options.folder / "trunk")
    lake, table = open_lake(options.folder, "default"), {}
    for held_out in range(5):
        models = list(fold_models(lake, "default", held_out, options.seeds))
        for name, accuracy in fold_accuracies(lake, held_out, models, options.framings, options.every):
            print(f"video0{held_out + 1} {name}: {accuracy:.1f}", flush=True)
            table.setdefault(name, []).append(accuracy)
    for name, row in table.items():
        print(f"{name}: {np.mean(row):.1f} ({np.mean(row) - np.mean(table['unframed']):+.1f})")


if __name__ == "__main__":
    main()
