"""What `moorage doctor` finds, in a form that is easy to compare."""

from moorage import Cluster


def examine(file):
    """Return each finding's outcome and words, by subject."""
    with Cluster(file) as cluster:
        return {f.subject: f"{f.outcome}: {f.detail} {f.fix}".strip() for f in cluster.doctor()}


def failures(file):
    return {subject: said for subject, said in examine(file).items() if said.startswith("failed")}
