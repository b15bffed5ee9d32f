"""Ray's settings for a server's processes. They nearly halve what a frame costs outside the networks."""

QUICK_CALLS = {
    # No hand-over between event loops.
    "RAY_SERVE_RUN_USER_CODE_IN_SEPARATE_THREAD": "0",
    "RAY_SERVE_RUN_ROUTER_IN_SEPARATE_LOOP": "0",
    # Frames and states travel in the call itself, and not through the object store.
    "RAY_max_direct_call_object_size": str(8 << 20),
    "RAY_SERVE_METRICS_EXPORT_INTERVAL_MS": "10000",
}

UNRECORDED_CALLS = {
    # Only Ray's dashboard would read these.
    "RAY_enable_metrics_collection": "0",
    "RAY_enable_timeline": "0",
    "RAY_task_events_report_interval_ms": "0",
}

PRIVATE_RAY = {**QUICK_CALLS, **UNRECORDED_CALLS}
