"""Timestamps in, sampled frames out."""

from surglake.video.grid import first_sample_from, settle
from surglake.video.pictures import encode_frame
from surglake.video.probing import VideoInfo, frame_edges_s, probe
from surglake.video.sampling import JpegSample, Sample, sample_frames, sample_jpegs

__all__ = [
    "JpegSample",
    "Sample",
    "VideoInfo",
    "encode_frame",
    "first_sample_from",
    "frame_edges_s",
    "probe",
    "sample_frames",
    "sample_jpegs",
    "settle",
]
