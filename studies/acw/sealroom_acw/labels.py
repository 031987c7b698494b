"""The labels that one fit receives, and what they cost (protocol section 5C)."""

import numpy as np

from sealroom.jobs import LabelJob, Labels
from sealroom_acw import layout
from sealroom_acw.protocol import AcwProtocol


def label(job: LabelJob[AcwProtocol]) -> Labels:
    """The pilot gets round 0 and asks the oracle for the rest. A scored fit gets its whole frozen curriculum."""
    role = job.protocol.arm(job.fit.arm).role
    if job.fit.oracle:
        queries = np.sort(job.data.load(layout.INITIAL_QUERIES), axis=1)
    else:
        queries = job.given.load("uniform.npy" if role == "uniform" else "cgbr.npy")
    answers = np.take_along_axis(job.data.load(layout.TRAIN_ANSWERS), queries, axis=1)
    files = {layout.LABEL_QUERIES: queries, layout.LABEL_ANSWERS: answers}
    charges = {"labels": answers.size}
    if role == "gate":
        files[layout.LABEL_STATES] = states = job.data.load(layout.TRAIN_TRAJECTORIES)
        charges["state_labels"] = int(np.count_nonzero(states >= 0))
    return Labels(files, charges)
