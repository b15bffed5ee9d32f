"""SQL views. Each shows one source per video, so that a plain query counts nothing twice."""

from surglake.lake.graph_views import GRAPH_VIEWS

_PHASE_VIEWS = {
    # Runs of one predicted phase, for every model.
    "predicted_segments": """
        WITH samples AS (
            SELECT p.dataset, p.video_id, model, phase, confidence, time_s,
                   coalesce(lead(time_s) OVER video, greatest(v.duration_s, time_s)) AS next_s,
                   row_number() OVER video
                       - row_number() OVER (PARTITION BY p.dataset, p.video_id, model, phase ORDER BY time_s)
                       AS run
            FROM predictions p JOIN videos v USING (dataset, video_id)
            WHERE v.status = 'ready'
            WINDOW video AS (PARTITION BY p.dataset, p.video_id, model ORDER BY time_s)
        )
        SELECT dataset, video_id, model AS source, phase, min(time_s) AS start_s, max(next_s) AS end_s,
               max(next_s) - min(time_s) AS duration_s, avg(confidence) AS confidence
        FROM samples GROUP BY dataset, video_id, model, phase, run
    """,
    # A video's labels if it has any, else its newest model's prediction.
    "phase_segments": """
        SELECT dataset, video_id, if(origin = 'model', 'model_labels', 'labels') AS source, phase,
               start_s, end_s, end_s - start_s AS duration_s
        FROM phase_labels SEMI JOIN (FROM videos WHERE status = 'ready') USING (dataset, video_id)
        UNION ALL
        SELECT s.dataset, video_id, source, phase, start_s, end_s, duration_s
        FROM (FROM predicted_segments ANTI JOIN phase_labels USING (dataset, video_id)) s
        JOIN models m ON m.model = s.source
        QUALIFY m.created_at = max(m.created_at) OVER (PARTITION BY s.dataset, video_id)
    """,
    "phase_durations": """
        SELECT dataset, video_id, source, phase, sum(duration_s) AS duration_s, count(*) AS segments,
               min(start_s) AS first_start_s
        FROM phase_segments GROUP BY ALL
    """,
}

VIEWS = {**_PHASE_VIEWS, **GRAPH_VIEWS}
