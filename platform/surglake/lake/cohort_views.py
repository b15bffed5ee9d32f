"""SQL views that hold each case against the others of its dataset.

Only whole timelines count. People's labels and predictions form two cohorts, which `basis` tells apart.
"""

SMALLEST_COHORT = 10
"""With fewer cases, nothing is called unusual."""
_RARE = 0.05
"""What no more than this share of the other cases have is unusual."""
_FACTOR, _SHARE_OF_OPERATION = 2, 0.1
"""Some case is always the longest. To be unusual, it must also be this far from the median, by both."""
_TOOLS_COVERED = 0.9
"""Tool labels for less of a video than this cannot say how long a tool was used."""

_PERCENTILES = """
    count(*) AS cases, quantile_cont(duration_s, 0.1) AS p10_s, quantile_cont(duration_s, 0.25) AS p25_s,
    quantile_cont(duration_s, 0.5) AS median_s, quantile_cont(duration_s, 0.75) AS p75_s,
    quantile_cont(duration_s, 0.9) AS p90_s
"""

COHORT_VIEWS = {
    "case_segments": """
        SELECT *, if(bool_and(source = 'labels') OVER video, 'labels', 'predictions') AS basis
        FROM phase_segments WINDOW video AS (PARTITION BY dataset, video_id)
    """,
    # A case is held against those of its own basis, unless they are too few and the others are more.
    "whole_cases": f"""
        WITH whole AS (
            SELECT dataset, video_id, basis, max(end_s) - min(start_s) AS duration_s
            FROM case_segments WHERE NOT partial GROUP BY ALL
        ),
        counted AS (
            SELECT *, count(*) OVER (PARTITION BY dataset, basis) AS alike,
                   count(*) OVER (PARTITION BY dataset) - alike AS unlike,
                   alike < {SMALLEST_COHORT} AND unlike > alike AS borrows
            FROM whole
        )
        SELECT dataset, video_id, basis, duration_s, surgeon, site, month,
               if((basis = 'labels') != borrows, 'labels', 'predictions') AS compared_with,
               if(borrows, unlike, alike) AS cohort_cases
        FROM counted JOIN case_facts USING (dataset, video_id)
    """,
    # A row for each case and phase, and one with no phase for the whole operation.
    "case_durations": f"""
        WITH durations AS (
            SELECT * FROM (
                SELECT dataset, video_id, phase, sum(duration_s) AS duration_s, min(start_s) AS first_start_s
                FROM case_segments GROUP BY ALL
                UNION ALL SELECT dataset, video_id, NULL, duration_s, NULL FROM whole_cases
            ) JOIN (SELECT * EXCLUDE (duration_s) FROM whole_cases) USING (dataset, video_id)
        ),
        ranked AS (
            SELECT DISTINCT dataset, basis, phase, duration_s,
                   count(*) OVER (PARTITION BY dataset, basis, phase ORDER BY duration_s) AS up_to,
                   count(*) OVER (PARTITION BY dataset, basis, phase ORDER BY duration_s DESC) AS down_to
            FROM durations
        ),
        cohorts AS (SELECT dataset, basis, phase, {_PERCENTILES} FROM durations GROUP BY ALL)
        SELECT d.dataset, video_id, d.basis, d.phase, d.duration_s, first_start_s, surgeon, site, month,
               compared_with, coalesce(c.cases, 0) AS cases, p10_s, p25_s, median_s, p75_s, p90_s,
               coalesce(shorter.up_to, 0) / nullif(c.cases - (d.basis = compared_with)::INT, 0)
                   AS longer_than,
               coalesce(longer.down_to, 0) / nullif(c.cases - (d.basis = compared_with)::INT, 0)
                   AS shorter_than
        FROM durations d
        LEFT JOIN cohorts c
            ON c.dataset = d.dataset AND c.basis = compared_with AND c.phase IS NOT DISTINCT FROM d.phase
        ASOF LEFT JOIN ranked shorter
            ON shorter.dataset = d.dataset AND shorter.basis = compared_with
            AND shorter.phase IS NOT DISTINCT FROM d.phase AND d.duration_s > shorter.duration_s
        ASOF LEFT JOIN ranked longer
            ON longer.dataset = d.dataset AND longer.basis = compared_with
            AND longer.phase IS NOT DISTINCT FROM d.phase AND d.duration_s < longer.duration_s
    """,
    "cohort_durations": f"""
        WITH grouped AS (
            SELECT dataset, basis, phase, duration_s, first_start_s,
                   unnest(['all', 'surgeon', 'site', 'month']) AS grouped_by,
                   unnest([NULL, surgeon, site, month]) AS name
            FROM case_durations
        )
        SELECT dataset, basis, grouped_by, name, phase, {_PERCENTILES},
               median(first_start_s) AS first_start_s
        FROM grouped GROUP BY dataset, basis, grouped_by, name, phase
    """,
    # A row for each finding. `cases_alike` of the `other_cases` go at least as far.
    "unusual_cases": f"""
        WITH judged AS (
            SELECT dataset, video_id, basis, compared_with, (basis = compared_with)::INT AS itself,
                   cohort_cases - itself AS other_cases
            FROM whole_cases WHERE cohort_cases >= {SMALLEST_COHORT}
        ),
        timed AS (
            SELECT *, cases - (basis = compared_with)::INT AS other_cases,
                   max(median_s) FILTER (phase IS NULL) OVER (PARTITION BY dataset, video_id) AS operation_s
            FROM case_durations
        ),
        steps AS (
            SELECT dataset, video_id, basis, phase, next_phase, min(next_s) AS time_s
            FROM (
                SELECT *, lead(phase) OVER video AS next_phase, lead(start_s) OVER video AS next_s
                FROM case_segments WHERE NOT partial
                WINDOW video AS (PARTITION BY dataset, video_id ORDER BY start_s)
            )
            WHERE next_phase != phase GROUP BY ALL
        ),
        usual_steps AS (
            SELECT dataset, basis AS compared_with, phase, next_phase, count(*) AS cases
            FROM steps GROUP BY ALL
        ),
        usual_phases AS (
            SELECT dataset, basis AS compared_with, phase, count(*) AS cases
            FROM case_durations WHERE phase IS NOT NULL GROUP BY ALL
        ),
        findings AS (
            SELECT dataset, video_id, basis, compared_with,
                   if(duration_s > median_s, 'long', 'short') AS finding,
                   phase, NULL AS next_phase, first_start_s AS time_s, duration_s, median_s,
                   round(other_cases * (1 - greatest(longer_than, shorter_than)))::BIGINT AS cases_alike,
                   other_cases
            FROM timed
            WHERE cases >= {SMALLEST_COHORT}
                AND (duration_s >= {_FACTOR} * median_s OR {_FACTOR} * duration_s <= median_s)
                AND abs(duration_s - median_s) >= {_SHARE_OF_OPERATION} * operation_s
            UNION ALL
            SELECT dataset, video_id, basis, compared_with, 'missing', phase, NULL, NULL, NULL, NULL,
                   other_cases - cases, other_cases
            FROM judged JOIN usual_phases USING (dataset, compared_with)
            ANTI JOIN case_durations USING (dataset, video_id, phase)
            UNION ALL
            SELECT dataset, video_id, basis, compared_with, 'order', phase, next_phase, time_s, NULL, NULL,
                   coalesce(cases, 0) - itself, other_cases
            FROM steps JOIN judged USING (dataset, video_id, basis)
            LEFT JOIN usual_steps USING (dataset, compared_with, phase, next_phase)
        )
        FROM findings WHERE cases_alike <= {_RARE} * other_cases
    """,
    # When each tool is in view: by people's labels if they cover the video, and else by the live model.
    "case_tools": f"""
        WITH labelled AS (
            SELECT dataset, video_id FROM tool_spans JOIN videos USING (dataset, video_id)
            WHERE origin != 'model' GROUP BY dataset, video_id
            HAVING sum(end_s - start_s) >= {_TOOLS_COVERED} * any_value(duration_s)
        )
        SELECT dataset, video_id, 'labels' AS source, tool, start_s, end_s, end_s - start_s AS duration_s
        FROM tool_labels SEMI JOIN labelled USING (dataset, video_id)
        UNION ALL FROM tool_segments ANTI JOIN labelled USING (dataset, video_id)
    """,
}

KEPT_VIEWS = frozenset({"case_segments"})
"""Worked out once for each query, since the others read them many times."""
