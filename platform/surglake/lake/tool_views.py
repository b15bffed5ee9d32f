"""SQL views of the tools that models have seen. People's labels are in `tool_labels`, and never in these."""

from surglake_schemas.outputs import IN_VIEW


def _sightings(samples: str) -> str:
    return f"""
        SELECT dataset, video_id, model, tool, time_s, score > {IN_VIEW} AS seen,
               coalesce(lag(score > {IN_VIEW}) OVER video, false) AS was_seen,
               coalesce(lead(time_s) OVER video, greatest(duration_s, time_s)) AS next_s
        FROM ({samples}) JOIN videos USING (dataset, video_id)
        WINDOW video AS (PARTITION BY dataset, video_id, model, tool ORDER BY time_s)
    """


def _usage_of(samples: str) -> str:
    """Where predictions were stored without tools, the figures are null, and not zero."""
    return f"""
        SELECT dataset, video_id, model AS source, tool, sum((next_s - time_s) * seen::INT) AS duration_s,
               sum(seen::INT * (NOT was_seen)::INT)::BIGINT AS appearances,
               min(time_s) FILTER (seen) AS first_start_s, max(next_s) FILTER (seen) AS last_end_s
        FROM ({_sightings(samples)}) GROUP BY dataset, video_id, model, tool
    """


_CHOSEN_SAMPLES = "FROM predicted_tools SEMI JOIN tool_sources USING (dataset, video_id, model)"
TOOL_VIEWS = {
    # A row for each sample and tool, from every model that spots any.
    "predicted_tools": """
        SELECT dataset, video_id, model, frame_index, time_s, tool, tools[tool] AS score
        FROM (FROM predictions SEMI JOIN current_predictions USING (dataset, video_id, model, fingerprint))
        JOIN model_tools USING (model)
    """,
    "all_tool_usage": _usage_of("FROM predicted_tools"),
    # One row for each video and tool, from the model that `tool_sources` names.
    "tool_usage": f"""
        SELECT used.*, partial OR duration_s IS NULL AS partial
        FROM ({_usage_of(_CHOSEN_SAMPLES)}) used JOIN tool_sources USING (dataset, video_id)
    """,
    # The same model's unbroken stretches in view.
    "tool_segments": f"""
        WITH runs AS (
            SELECT *, count(*) FILTER (NOT was_seen)
                          OVER (PARTITION BY dataset, video_id, model, tool ORDER BY time_s) AS run
            FROM ({_sightings(_CHOSEN_SAMPLES)}) WHERE seen
        )
        SELECT dataset, video_id, model AS source, tool, min(time_s) AS start_s, max(next_s) AS end_s,
               max(next_s) - min(time_s) AS duration_s
        FROM runs GROUP BY dataset, video_id, model, tool, run
    """,
}
