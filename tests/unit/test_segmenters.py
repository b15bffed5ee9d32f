from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Barrier

import numpy as np
import pytest
import torch

from surglake.evaluation.segmentation import class_iou, mask_confusion
from surglake.graphs.descriptor import describe
from surglake.inference.segmenter import Segmenter
from surglake.kinds.segmenter import build as build_segmenter
from surglake.lake import Lake
from surglake.lake.stored_graphs import read_graphs
from surglake.masks import decode_mask
from surglake.models.segmenters.output import alone, to_mask
from surglake.phantom import ANATOMY, CLASSES, PHASE_TOOLS, write_phantom
from surglake.training.data.masked_frames import MaskedFrames
from surglake.training.plan import Request, settings_for
from surglake.training.worker_group import WorkerGroup
from surglake_schemas.errors import UsageError
from surglake_schemas.tables import GROUND_TRUTH, MASKS, SCENE_GRAPHS
from tests.graph_chain import extract, load, train

ARCHITECTURES = ["light", "ocrnet", "mask2former"]


def segmenter_settings(preset, overrides, has_gpu):
    return settings_for(Request("segmenter", "d", "n", preset, overrides, has_gpu=has_gpu))


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = write_phantom(tmp_path_factory.mktemp("segmenters") / "phantom", 8, 16, size=(80, 64), fps=1)
    return load(Lake(folder.parent / "lake"), folder)


def held_out_iou(lake, segmenter, dataset="phantom"):
    extract(lake, segmenter, dataset)
    confusion = 0
    for video in lake.videos(dataset, "test"):
        rows = (
            lake.current(MASKS, dataset, source)[video.video_id].read()
            for source in (GROUND_TRUTH, segmenter.id)
        )
        for pngs in zip(*(table["png"].to_pylist() for table in rows), strict=True):
            truth, predicted = (torch.tensor(decode_mask(png)) for png in pngs)
            predicted = torch.nn.functional.interpolate(
                predicted[None, None], truth.shape, mode="nearest-exact"
            )
            confusion += mask_confusion(
                truth.numpy(), predicted[0, 0].numpy(), len(segmenter.manifest.classes)
            )
    return class_iou(confusion)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_each_segmenter_learns_and_feeds_a_gcn(small, architecture):
    segmenter = train(
        small, "segmenter", architecture, architecture=architecture, epochs=1, min_epoch_frames=640
    )
    iou = held_out_iou(small, segmenter)
    assert iou[: len(ANATOMY)].mean() > 0.4  # One class everywhere would score about 0.1.

    width = 16 if architecture == "mask2former" else 0
    stored = read_graphs(small.current(SCENE_GRAPHS, "phantom", segmenter.id)["eye08"])
    live = Segmenter(segmenter).graphs(small.frames("phantom")["eye08"].read()["jpeg"].to_pylist())
    assert len(stored[0].embeddings) == width * len(stored[0].class_ids)
    np.testing.assert_array_equal(*(describe(graphs, len(CLASSES), width) for graphs in (stored, live)))
    gcn = train(small, "gcn", f"{architecture}-gcn", segmenter=architecture, epochs=1)
    assert gcn.manifest.network["embedding_width"] == width


def test_a_mask_is_cropped_with_its_frame_even_if_ingest_shrank_the_frame(lake, tmp_path):
    def masks(dataset, **settings):
        load(lake, folder, dataset, **settings)
        video = lake.frames(dataset)["eye01"], lake.current(MASKS, dataset, GROUND_TRUTH)["eye01"], []
        frames = MaskedFrames([video], (48, 64), crop=True)
        [(_, found)] = frames.batches(np.ones(len(frames), int), 99, WorkerGroup(torch.device("cpu")), None)
        return found

    folder = write_phantom(tmp_path / "phantom", 3, 16, size=(256, 192), fps=1)
    assert (masks("shrunk", max_short_side_px=96) == masks("whole")).float().mean() > 0.97


@pytest.mark.acceptance
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_each_segmenter_learns_the_tools(lake, tmp_path, architecture):
    load(lake, write_phantom(tmp_path / "phantom", duration_s=40, size=(128, 96), fps=1))
    iou = held_out_iou(lake, train(lake, "segmenter", architecture, architecture=architecture))
    print(iou.mean().round(3), iou.round(2))
    assert iou[len(ANATOMY) :].mean() > 0.5


@pytest.mark.acceptance
@pytest.mark.parametrize("architecture", ["dino", "light"])
def test_a_pretrained_segmenter_finds_real_instruments(lake, test_data, architecture):
    load(lake, test_data / "cataract-1k-instruments", "real")
    segmenter = train(lake, "segmenter", "real", "default", "real", architecture=architecture)
    print(iou := held_out_iou(lake, segmenter, "real")[1])
    assert iou > 0.3


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_ignored_pixels_give_no_gradient(architecture):
    torch.manual_seed(0)
    network = build_segmenter(segmenter_settings("tiny", {"architecture": architecture}, False), 3)
    masks = torch.randint(0, 3, (3, 64, 64), dtype=torch.uint8)
    masks[:, 32:] = masks[2] = 255
    output = network(torch.randn(3, 3, 64, 64))
    logits = output.auxiliary[-1]["masks_queries_logits"] if architecture == "mask2former" else output.scores
    loss = network.loss(output, masks)
    (gradient,) = torch.autograd.grad(loss, logits)
    half = gradient.shape[2] // 2
    assert loss.isfinite() and gradient[:2, :, :half].any()
    assert not gradient[:, :, half + 1 :].any() and not gradient[2].any()
    assert network.loss(output, torch.full_like(masks, 255)).isfinite()


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_a_batch_in_uneven_shares_gives_the_loss_and_gradients_of_the_whole(architecture, monkeypatch):
    torch.manual_seed(0)
    network = build_segmenter(segmenter_settings("tiny", {"architecture": architecture}, False), 4).eval()
    images = torch.randn(3, 3, 64, 64)
    masks = torch.stack([torch.randint(classes, (4, 4), dtype=torch.uint8) for classes in (1, 4, 3)])
    masks = masks.repeat_interleave(16, 1).repeat_interleave(16, 2)
    masks[1, 40:] = 255
    # Mask2Former scores its masks at random points. Here every mask gets the same ones.
    points = torch.rand(10_000, 2)
    monkeypatch.setattr(torch, "rand", lambda n, *size, **_: points[: size[0]].repeat(n, 1, 1) if size else 1)
    sent, together = [None, None], Barrier(2, timeout=120)

    def total(rank, counts):
        sent[rank] = counts
        together.wait()
        summed = sent[0] + sent[1]
        together.wait()
        return summed

    def loss_and_gradients(rows, total):
        loss = network.loss(network(images[rows]), masks[rows], total)
        gradients = torch.autograd.grad(loss, list(network.parameters()), materialize_grads=True)
        return torch.cat([loss.detach()[None], *map(torch.flatten, gradients)])

    with ThreadPoolExecutor(2) as workers:
        shares = list(workers.map(loss_and_gradients, ([0, 2], [1]), (partial(total, 0), partial(total, 1))))
    whole = loss_and_gradients([0, 1, 2], alone)
    unpooled = (2 * loss_and_gradients([0, 2], alone) + loss_and_gradients([1], alone)) / 3
    assert (sum(shares) - whole).norm() < 1e-3 * whole[1:].norm()
    assert (unpooled - whole).norm() > 1e-2 * whole[1:].norm()


def test_a_mask_is_the_argmax_of_the_enlarged_scores():
    torch.manual_seed(0)
    scores = torch.randn(6, 12, 16)
    scores[2] -= 100
    expected = torch.nn.functional.interpolate(scores[None], (50, 70), mode="bilinear")[0].argmax(0)
    assert (to_mask(scores, (50, 70)) == expected).float().mean() > 0.999


def test_frames_meet_their_own_masks_as_often_as_asked(lake, tmp_path):
    load(lake, write_phantom(tmp_path / "sparse", 2, 30, size=(64, 48), fps=2, mask_every_s=3))
    frames, masks = lake.frames("phantom"), lake.current(MASKS, "phantom", GROUND_TRUTH)
    pairs = MaskedFrames([(frames[video], masks[video], []) for video in frames], (48, 64))
    ordered = [
        decode_mask(png).tobytes() for video in frames for png in masks[video].read()["png"].to_pylist()
    ]
    repeats, seen = np.arange(len(pairs)) % 4, Counter()
    for rank in range(2):
        for pixels, batch in pairs.batches(
            repeats, 4, WorkerGroup(torch.device("cpu"), rank, 2), np.random.default_rng(0)
        ):
            for image, mask in zip(pixels.float(), batch, strict=True):
                seen[mask.numpy().tobytes()] += 1
                if mask.max() == CLASSES.index(PHASE_TOOLS["Phacoemulsification"]):
                    red, _, blue = image[:, mask == mask.max()].mean(1)
                    assert blue > 1.5 * red
    assert [seen[mask] for mask in ordered] == repeats.tolist()


def test_a_segmenter_serves_another_dataset_under_its_own_class_names(small, tmp_path):
    segmenter = train(small, "segmenter", "lent", epochs=1, min_epoch_frames=0)
    load(
        small,
        write_phantom(tmp_path / "plain", 3, 8, seed=5, size=(96, 54), fps=1, mask_every_s=None),
        "plain",
    )
    with pytest.raises(UsageError, match="no masks of its own"):
        extract(small, None, "plain")
    extract(small, segmenter, "plain")
    query = """SELECT sum(area_px) FROM graph_nodes WHERE dataset = 'plain' AND class_name IN ?
               GROUP BY video_id, time_s"""
    areas = small.sql(query, [list(CLASSES)])[0].to_pylist()
    assert len(areas) == sum(video.frame_count for video in small.videos("plain"))
    assert all(0.95 * 96 * 54 < area <= 96 * 54 for area in areas)
    borrower = train(small, "gcn", "borrower", dataset="plain", segmenter="lent", epochs=1)
    assert borrower.manifest.classes == list(CLASSES)


def test_presets_give_each_architecture_its_recipe():
    assert segmenter_settings("default", {}, has_gpu=False).architecture == "dino"
    for of_a_cnn in ({"encoder": "resnet18"}, {"encoder_rate": 1}, {"weights": "random"}):
        assert segmenter_settings("default", of_a_cnn, has_gpu=False).architecture == "light"
    assert segmenter_settings("dsg", {}, has_gpu=False).encoder == "swin-small"
    ocrnet = segmenter_settings("dsg", {"architecture": "ocrnet", "epochs": "2"}, has_gpu=False)
    assert (ocrnet.encoder, ocrnet.learning_rate, ocrnet.epochs) == ("resnet50.tv_in1k", 1e-4, 2)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"architecture": "unet"}, "'light', 'ocrnet' or 'mask2former'"),
        ({"architecture": "dino", "encoder": "test_resnet"}, "vision transformer"),
        ({"architecture": "dino", "size_px": 100}, "multiple of the encoder's patch"),
        ({"size_px": 96}, "dino takes size_px"),
        ({"encoder": "no_such_net"}, "timm model"),
        ({"architecture": "ocrnet", "encoder": "test_vit"}, "timm model"),
        ({"architecture": "mask2former", "encoder": "resnet18"}, "swin-small"),
        ({"architecture": "mask2former", "queries": 4}, "queries"),
    ],
)
def test_bad_settings_are_refused_before_training(small, settings, cause):
    with pytest.raises(UsageError, match=cause):
        train(small, "segmenter", "bad", **settings)


def test_on_a_small_card_ocrnet_keeps_less_and_learns_the_same():
    from surglake.kinds.segmenter import build

    def step(is_tight):
        torch.manual_seed(0)
        network, kept = build(segmenter_settings("tiny", {"architecture": "ocrnet"}, True), 3).train(), []
        network.saves_memory = is_tight
        with torch.autograd.graph.saved_tensors_hooks(lambda t: kept.append(t.nbytes) or t, lambda t: t):
            scores = network(torch.randn(2, 3, 64, 64)).scores
        scores.square().mean().backward()
        return [*network.buffers(), *(weight.grad for weight in network.encoder.parameters())], sum(kept)

    (learnt, kept), (expected, usually_kept) = step(True), step(False)
    torch.testing.assert_close(learnt, expected, rtol=0, atol=0)
    assert kept < 0.8 * usually_kept
