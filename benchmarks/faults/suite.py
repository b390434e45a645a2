from functools import partial

from benchmarks.faults import crashes, outages, replicas


def scenarios(kills, promotions):
    """Each takes a rig, fails on an assertion, and says what it counted. The last stops the rig."""
    return {
        "Replicas start together": replicas.start_together,
        "Promotions and rollbacks": partial(replicas.promotions, count=promotions),
        "Database restart": outages.database_restart,
        "Full disk": outages.full_disk,
        "Unreachable storage": outages.unreachable_storage,
        "Damaged bundle": outages.damaged_bundle,
        "Paused worker": crashes.paused_worker,
        "Crashing, oversized and overlong jobs": crashes.hopeless_jobs,
        "SIGTERM": crashes.termination,
        "kill -9": partial(crashes.kills, count=kills),
        "Left behind": crashes.leftovers,
    }
