"""SQL views. Each shows one timeline per video, so that a plain query counts nothing twice."""

from surglake.lake.cohort_views import COHORT_VIEWS
from surglake.lake.graph_views import GRAPH_VIEWS
from surglake.lake.tool_views import TOOL_VIEWS
from surglake_schemas.outputs import OUTPUTS


def _runs_of(samples: str) -> str:
    """Runs of one predicted phase. After the last sample with a confidence, the operation is over."""
    return f"""
        WITH samples AS (
            SELECT dataset, video_id, model, phase, confidence, time_s,
                   coalesce(lead(time_s) OVER video, greatest(duration_s, time_s)) AS next_s,
                   row_number() OVER video
                       - row_number() OVER (PARTITION BY dataset, video_id, model, phase ORDER BY time_s)
                       AS run,
                   max(time_s) FILTER (confidence IS NOT NULL) OVER (PARTITION BY dataset, video_id, model)
                       AS last_seen_s
            FROM ({samples}) JOIN videos USING (dataset, video_id)
            WINDOW video AS (PARTITION BY dataset, video_id, model ORDER BY time_s)
        )
        SELECT dataset, video_id, model AS source, phase, min(time_s) AS start_s, max(next_s) AS end_s,
               max(next_s) - min(time_s) AS duration_s, avg(confidence) AS confidence
        FROM samples WHERE phase IS NOT NULL AND time_s <= last_seen_s
        GROUP BY dataset, video_id, model, phase, run
    """


_CHOSEN_SAMPLES = "FROM predicted_samples SEMI JOIN phase_sources USING (dataset, video_id, model)"
_PHASE_VIEWS = {
    # The predictions for each video as it is now, under the dataset's names for the phases.
    "predicted_samples": f"""
        SELECT p.dataset, video_id, p.model, frame_index, time_s, coalesce(n.phase, p.phase) AS phase,
               confidence, {", ".join(OUTPUTS)}
        FROM (FROM predictions SEMI JOIN current_predictions USING (dataset, video_id, model, fingerprint)) p
        LEFT JOIN model_phases n ON (n.dataset, n.model, model_phase) = (p.dataset, p.model, p.phase)
    """,
    "predicted_segments": _runs_of("FROM predicted_samples"),
    # A video's labels, and in their gaps the prediction of the model that `phase_sources` names, if any.
    "phase_segments": f"""
        WITH predicted AS ({_runs_of(_CHOSEN_SAMPLES)}),
        bounds AS (
            SELECT dataset, video_id, start_s, end_s FROM phase_labels
            UNION ALL SELECT dataset, video_id, 'infinity'::DOUBLE, NULL FROM phase_sources
        ),
        gaps AS (
            SELECT dataset, video_id, start_s AS to_s,
                   lag(end_s, 1, 0) OVER (PARTITION BY dataset, video_id ORDER BY start_s) AS from_s
            FROM bounds
        ),
        pieces AS (
            SELECT dataset, video_id, if(origin = 'model', 'model_labels', 'labels') AS source, phase,
                   start_s, end_s
            FROM phase_labels
            UNION ALL
            SELECT dataset, video_id, source, phase, greatest(start_s, from_s), least(end_s, to_s)
            FROM predicted JOIN gaps USING (dataset, video_id)
            WHERE greatest(start_s, from_s) < least(end_s, to_s)
        )
        SELECT pieces.*, end_s - start_s AS duration_s, partial
        FROM pieces JOIN phase_sources USING (dataset, video_id)
    """,
    # One row for each video and phase. Pieces that touch are one segment, whoever gave them.
    "phase_durations": """
        WITH pieces AS (
            SELECT *, lag(end_s) OVER (PARTITION BY dataset, video_id, phase ORDER BY start_s) AS last_end_s,
                   list(DISTINCT source) OVER (PARTITION BY dataset, video_id) AS sources
            FROM phase_segments
        )
        SELECT dataset, video_id, array_to_string(list_sort(any_value(sources)), '+') AS source, phase,
               sum(duration_s) AS duration_s,
               count(*) FILTER (start_s IS DISTINCT FROM last_end_s) AS segments,
               min(start_s) AS first_start_s, partial
        FROM pieces GROUP BY dataset, video_id, phase, partial
    """,
}

# The access log, with the id of each video that the lake still has. A recording's name may be used again
# after its erasure, so rows from before that stay nameless.
_ACCESSES = """
    WITH log AS (
        SELECT * REPLACE (
            coalesce(video_key, max(video_key) FILTER (action = 'streamed') OVER (PARTITION BY item))
                AS video_key
        )
        FROM access_log
    ),
    erased AS (SELECT video_key, max(happened_at) AS erased_at FROM log WHERE action = 'erased' GROUP BY ALL)
    SELECT happened_at, who, role, action, coalesce(log.dataset, known.dataset) AS dataset,
           if(happened_at <= erased_at, NULL, video_id) AS video_id, video_key, item, route, address
    FROM log LEFT JOIN video_keys known USING (video_key) LEFT JOIN erased USING (video_key)
"""

VIEWS = {"accesses": _ACCESSES, **_PHASE_VIEWS, **TOOL_VIEWS, **COHORT_VIEWS, **GRAPH_VIEWS}
