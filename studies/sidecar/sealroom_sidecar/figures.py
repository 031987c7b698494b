"""What the sidecar adds to its report."""

from collections.abc import Iterator

from sealroom.author import Evidence, Files
from sealroom.report.blocks import Block, Note, Plot, Table
from sealroom.report.plots import panel
from sealroom_sidecar.documents import Parts, Score, Transcripts
from sealroom_sidecar.plan import FIT, transcript_checks
from sealroom_sidecar.protocol import SYMBOLS, SidecarProtocol

_SMOLLM2_135M = "f46c4f8b2659b74c777fcb887c2bc4b99e5d60b0f63472c1049c2cf859c8c4a4"
_DIAGNOSIS = (
    "The packet can only move where a head looks, so that head must copy the word that it looks at. On SmolLM2-135M, "
    "head 0 of the last block does not. Made to look only at one of a question's 17 choices, it makes that choice win "
    "for at most 1 of them, which is chance. Head 2 of block 23, counting from zero, does so for 14 to 17.\n\n"
    "So these scores do not show that a frozen model cannot read a packet. A second, smaller fault is that the packet "
    "drifts with depth. The protocol sidecar-amended addresses both."
)


def figures(protocol: SidecarProtocol, evidence: Evidence) -> Iterator[Block]:
    score = Score.model_validate(evidence.report(FIT))
    yield Note(
        title="What this can show",
        text="The sidecar is given each event and the register to write, and trains on the true states. So a pass "
        "shows learned memory and not reasoning. An answer is the likeliest of a question's 17 choices. The model's "
        "free reply, which the transcripts show, may be another word.",
    )
    by_depth = {
        "depth": "Depth",
        "packet_exact": "Whole packet right",
        "accuracy": "Answer right",
        "recoded_accuracy": "In a new code",
        "accuracy_from_true_packet": "From the true packet",
        "accuracy_without_packet": "With no packet",
    }
    yield Table(
        title="Where answers are lost",
        caption="Shares of the held-out histories. Chance for an answer is 1/17, or 0.059.",
        columns=list(by_depth.values()),
        rows=[[getattr(at, name) for name in by_depth] for at in score.depths],
        criteria=["source_deleted_update", "late_query_recoding"],
    )
    if score.parts:
        yield from _parts(protocol, score.parts, evidence.files(FIT))
    elif score.base.tensors == _SMOLLM2_135M and all(at.accuracy < 2 / SYMBOLS for at in score.depths):
        caption = "Measured on this model with the shipped wording, after the first verdict. It is not from this run."
        yield Note(title="Why the answers are at chance", label="diagnostic", caption=caption, text=_DIAGNOSIS)
    yield Table(
        title="What else the packet changes",
        columns=["Measure", "Value"],
        rows=[
            ["Answers that follow another history's packet", score.follows_donor],
            ["Nats for each token of ordinary text, with no packet", score.language_loss],
            ["The same, with a packet switched on", score.language_loss_with_packet],
            ["The largest difference in a logit between the cached pass and the whole model", score.shortcut_error],
            ["The base after the fit is the base that the scorer loaded", score.base_after_fit == score.base],
        ],
        criteria=["donor_swap", "language_preserved", "cached_pass_agrees", "base_unchanged"],
    )
    yield _losses(evidence.files(FIT), amended=protocol.amended is not None)
    yield _resources(score)

    made = [Transcripts.model_validate(evidence.report(check)) for check in transcript_checks(evidence)]
    for number, turns in enumerate((turns for transcripts in made for turns in transcripts.conversations), 1):
        yield Table(
            title=f"Transcript {number}",
            label="not judged",
            caption="Only the packet passes from one turn to the next. The reply is the model's own continuation.",
            columns=["Told", "Packet", "Asked", "Reply", "Truth"],
            rows=[[turn.told, " ".join(map(str, turn.packet)), turn.asked, turn.reply, turn.truth] for turn in turns],
            criteria=["transcripts_saved"],
        )


def _parts(protocol: SidecarProtocol, parts: Parts, files: Files) -> Iterator[Table]:
    dials = [dial.name for dial in protocol.wording.dials]
    forms = (("plainly", parts.plain_answers), ("in a new code", parts.recoded_answers))
    yield Table(
        title="Each part by itself",
        label="diagnostic",
        caption="On the held-out data. Each part is given true inputs, so its errors are its own.",
        columns=["Part", "Measure", "Share"],
        rows=[
            ["Source projector", "Sources written right", parts.sources_written],
            ["Event projector and updater", "Events applied right", parts.events_applied],
            ["Gate", "Questions recognized at their last token, and not before", parts.questions_recognized],
            ["Gate", "Tokens of ordinary text at which it stays shut", parts.ordinary_tokens_left_alone],
            *(
                ("Bridge and base", f"Right answers for the {dial}, asked {form}", share)
                for form, shares in forms
                for dial, share in zip(dials, shares, strict=True)
            ),
        ],
    )
    copies = files.load("copies.npy")
    yield Table(
        title="The heads that the packet enters",
        label="diagnostic",
        caption="A head copies a choice if that choice wins when the head is made to look only at it. The fit took the "
        "heads that copied most in training questions. Blocks and heads count from zero.",
        columns=["Block", "Head", "Plain choices copied, of 68", "Codes copied, of 68", "Used"],
        rows=[
            [*at, int(copies[at][::2].sum()), int(copies[at][1::2].sum()), "yes" if at in parts.heads else "no"]
            for at in sorted({*parts.heads, (len(copies) - 1, 0)})  # With the preregistered one.
        ],
    )


def _losses(files: Files, amended: bool) -> Plot:
    if amended:
        curves = {"Transition": files.load("transitions.npy"), "Answer": files.load("answers.npy")}
    else:
        curves = dict(zip(("Source", "Transition", "Answer"), files.load("losses.npy").T, strict=True))
    axes = panel(x="Update", y="Cross-entropy", width="full")
    for name, losses in curves.items():
        axes.plot(losses, label=name, linewidth=0.7)
    return Plot(title="Training loss", label="diagnostic", panels=[axes])


def _resources(score: Score) -> Table:
    held, by_part = score.resources, score.parts.parameters if score.parts else {}
    share = held.parameters / held.base_parameters
    return Table(
        title="Resource ledger",
        columns=["Resource", "Amount or use"],
        rows=[
            ["Trained parameters", f"{held.parameters:,}, or {share:.5%} of the frozen {held.base_parameters:,}"],
            *([f"Of those, in the part {name}", f"{count:,}"] for name, count in by_part.items()),
            ["The packet's capacity", f"{held.semantic_bits:g} bits"],
            ["The packet between steps", f"{held.persistent_bytes} bytes of {held.persistent_dtype}"],
            ["The packet in training", f"{held.training_bytes} bytes of {held.training_dtype}"],
            ["Its transient logits", f"{held.transient_bytes} bytes of {held.training_dtype}"],
            ["Schedule", "Gives each event and the register that it writes"],
            ["Parser and executor", "Verify the generator's states, which supervise the fit. No answer uses them."],
            ["Caches", "Each text's mean hidden state, and each question's own states, keys and values"],
        ],
    )
