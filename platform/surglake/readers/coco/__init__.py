"""COCO's JSON files: polygons, run-length masks and boxes, which ingest paints into masks."""
