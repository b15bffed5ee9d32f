"""SQL views of scene graphs. `all_*` views hold every source; the others hold one source per video."""

from surglake_schemas.tables import GROUND_TRUTH

_GRAPHS = "scene_graphs SEMI JOIN current_graphs USING (dataset, video_id, source, fingerprint)"
_EVERY_SOURCE = {
    # A segmenter brings its own classes, which may be another dataset's.
    "graph_classes": f"""
        WITH lists AS (
            SELECT dataset, '{GROUND_TRUTH}' AS source, classes, instrument_class_ids AS instruments
            FROM datasets
            UNION ALL
            SELECT d.dataset, model, json_extract(manifest, '$.classes')::VARCHAR[],
                   json_extract(manifest, '$.instrument_class_ids')::BIGINT[]
            FROM datasets d, models WHERE kind = 'segmenter'
        )
        SELECT dataset, source, class_id, classes[class_id + 1] AS class_name,
               list_contains(instruments, class_id) AS is_instrument
        FROM (SELECT *, unnest(range(len(classes))) AS class_id FROM lists)
    """,
    "all_graph_nodes": f"""
        SELECT dataset, video_id, frame_index, time_s, source, class_id, class_name, area_px, x, y
        FROM (
            SELECT dataset, video_id, frame_index, time_s, source, unnest(class_ids) AS class_id,
                   unnest(areas_px) AS area_px, unnest(xs) AS x, unnest(ys) AS y
            FROM {_GRAPHS}
        ) LEFT JOIN graph_classes USING (dataset, source, class_id)
    """,
    "all_graph_edges": f"""
        SELECT dataset, video_id, frame_index, time_s, source,
               unnest(edges_a) AS class_a, unnest(edges_b) AS class_b
        FROM {_GRAPHS}
    """,
    # Runs of consecutive samples in which an instrument borders something that is not one.
    # A sample lasts one step; sparse stills have no step, so their contacts have no end or duration.
    "all_tool_contacts": """
        WITH touches AS (
            SELECT e.dataset, video_id, e.source, frame_index, time_s,
                   if(a.is_instrument, a.class_name, b.class_name) AS tool,
                   if(a.is_instrument, b.class_name, a.class_name) AS target,
                   frame_index - row_number() OVER (
                       PARTITION BY e.dataset, video_id, e.source, class_a, class_b ORDER BY frame_index
                   ) AS run
            FROM all_graph_edges e
            JOIN graph_classes a ON (a.dataset, a.source, a.class_id) = (e.dataset, e.source, class_a)
            JOIN graph_classes b ON (b.dataset, b.source, b.class_id) = (e.dataset, e.source, class_b)
            WHERE a.is_instrument != b.is_instrument
        )
        SELECT dataset, video_id, touches.source, tool, target, min(time_s) AS start_s,
               max(time_s) + 1 / fps AS end_s, count(*) / fps AS duration_s, count(*) AS samples
        FROM touches JOIN videos USING (dataset, video_id)
        GROUP BY dataset, video_id, touches.source, tool, target, run, fps
    """,
}

GRAPH_VIEWS = {
    **_EVERY_SOURCE,
    # The source that covers most of a video; among equals ground truth, then the newest live segmenter.
    "graph_sources": f"""
        SELECT g.dataset, video_id, source
        FROM (SELECT dataset, video_id, source, count(*) AS samples FROM {_GRAPHS} GROUP BY ALL) g
        LEFT JOIN models ON model = source
        QUALIFY row_number() OVER (
            PARTITION BY g.dataset, video_id
            ORDER BY samples DESC, model IS NULL DESC, model IN (SELECT model FROM live_models) DESC,
                     created_at DESC
        ) = 1
    """,
    **{
        name: f"FROM all_{name} SEMI JOIN graph_sources USING (dataset, video_id, source)"
        for name in ("graph_nodes", "graph_edges", "tool_contacts")
    },
}
