"""One module per dataset or label format. All yield a `Collection` of `Recording`s."""

from surglake.readers.layouts.detection import read_collection
from surglake.readers.standalone import LabelFiles, read_labels

__all__ = ["LabelFiles", "read_collection", "read_labels"]
