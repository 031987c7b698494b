"""The one file that describes a comparison."""

import math
import posixpath
import re
import shlex
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Discriminator, Field, StringConstraints, Tag, model_validator

from sealroom.author import MAX_OWNER_NUMBERS, Budget, Distinct, Frozen, Owner, Protocol, Seal, Share, plain_name

MAX_FITS = 100_000
MAX_SCORE = 1e100
"""A score as large as this has diverged. `sealroom.stats` takes none."""
ONLY_DATASET = "data"
EXTRA = "files/"
"""The start of the names of the files, other than code and data, that a job gets for its command."""
SPLITS = ("train", "validation", "test")
PLACEHOLDER = re.compile(r"(?<!\$)\{(\w+)\}")

_LONGEST_NAME = 250
_FILLED_IN = {
    "train": {"train", "validation", "out", "state", "seed", "arm", "dataset"},
    "evaluate": {"train", "data", "model", "metrics", "seed", "arm", "dataset"},
}
_NEEDED = {"train": ("out", "seed"), "evaluate": ("data", "model", "metrics")}
# A wrong guess at the direction would reverse the verdict, so any other metric's must be stated.
_GAINS = re.compile(r"\b(acc|accuracy|f1|auc|auroc|precision|recall|bleu|m?iou|r2|reward|return)$")

Word = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,39}$")]
Value = bool | int | float | str
Seed = Annotated[int, Field(ge=0, lt=2**31)]
Place = Annotated[str, StringConstraints(min_length=1)]


def _is_a_command(text: str) -> str:
    words = shlex.split(text)
    if not words:
        raise ValueError("the command is empty")
    if operator := next((word for word in words if word in ("&&", "||", "|", ";", ">", ">>", "<", "2>&1")), None):
        raise ValueError(f"no shell runs this command, so {operator} has no meaning. Put such steps in a script")
    return text


class Commands(Frozen):
    train: Annotated[str, AfterValidator(_is_a_command)]
    evaluate: Annotated[str, AfterValidator(_is_a_command)]

    def words(self, name: str) -> list[str]:
        return shlex.split(getattr(self, name))

    def uses(self, name: str) -> set[str]:
        return set(PLACEHOLDER.findall(getattr(self, name)))


class Splitting(Frozen):
    seed: Seed
    validation: Share = 0.15
    test: float = Field(default=0.15, gt=0, lt=1)
    group: str | None = None
    """A column whose rows stay together, such as a patient's ID."""
    header: bool | None = None
    """Whether the first row names the columns. It must be said only if that row holds numbers."""

    @model_validator(mode="after")
    def _leaves_training_rows(self) -> Self:
        if self.validation + self.test >= 1:
            raise ValueError("validation and test must together be less than 1")
        return self


class Data(Frozen):
    """One dataset: a file or folder for each split, or one table with a rule that splits it."""

    train: Place | None = None
    validation: Place | None = None
    test: (
        Annotated[
            Annotated[Place, Tag("path")] | Annotated[Seal, Tag("seal")],
            Discriminator(lambda given: "seal" if isinstance(given, dict | Seal) else "path"),
        ]
        | None
    ) = None
    """A seal stands for test data that stays with its owner."""
    table: Place | None = None
    split: Splitting | None = None
    allow_overlap: bool = False

    @model_validator(mode="after")
    def _is_given_one_way(self) -> Self:
        given = {key for key in ("train", "test", "table") if getattr(self, key)}
        if given != ({"table"} if self.split else {"train", "test"}) or (self.table and self.validation):
            raise ValueError("give train and test, perhaps with validation; or give table and split")
        return self

    @property
    def places(self) -> dict[str, str]:
        """The paths of what the researcher holds."""
        return {key: place for key in (*SPLITS, "table") if isinstance(place := getattr(self, key), str)}

    @property
    def validates(self) -> bool:
        return bool(self.validation or (self.split and self.split.validation))

    def name_of(self, key: str) -> str:
        """The name of a split, or of the table, among a job's files. Scripts may go by its suffix."""
        if key == "test" and isinstance(self.test, Seal):
            return self.test.file
        place = re.sub(r"(?i)\.gz$", "", self.table) if self.table and key != "table" else self.places[key]
        name = PurePosixPath(place).name.lstrip(".") or key
        return name if name.partition(".")[0] == key else f"{key}/{name}"


def _is_one_dataset(data: Any) -> str:
    several = isinstance(data, dict) and data and all(isinstance(each, dict | Data) for each in data.values())
    return "datasets" if several and "split" not in data else "dataset"


class Claim(Frozen):
    metric: str
    better: Word
    than: Word
    by: float | None = Field(default=None, ge=0)
    no_worse_by: float | None = Field(default=None, gt=0)
    within: float | None = Field(default=None, gt=0)
    lower_is_better: bool = False
    test: Literal["paired_t", "welch", "paired_permutation", "permutation"] = "paired_t"
    if_failed: float | None = Field(default=None, gt=-MAX_SCORE, lt=MAX_SCORE)
    """The value that a failed seed counts as. Without one, such a seed makes the claim inconclusive."""

    @model_validator(mode="after")
    def _has_one_meaning(self) -> Self:
        if sum(margin is not None for margin in (self.by, self.no_worse_by, self.within)) > 1:
            raise ValueError("give only one of by, no_worse_by and within")
        if self.better == self.than:
            raise ValueError("better and than must be two different arms")
        if "lower_is_better" not in self.model_fields_set and not _GAINS.search(plain_name(self.metric)):
            raise ValueError(f"is a lower {self.metric} better? Say so with lower_is_better = true, or false")
        return self

    @property
    def hypothesis(self) -> Literal["superiority", "non_inferiority", "equivalence"]:
        return "equivalence" if self.within else "non_inferiority" if self.no_worse_by else "superiority"

    @property
    def margin(self) -> float:
        return self.within or self.no_worse_by or self.by or 0.0


class Search(Frozen):
    seeds: int = Field(default=1, ge=1, le=100)
    metric: str | None = None
    lower_is_better: bool | None = None


class CompareProtocol(Protocol):
    seeds: Annotated[int, Field(ge=2, le=10_000)] | Annotated[tuple[Seed, ...], Field(min_length=2), Distinct]
    data: Annotated[
        Annotated[Data, Tag("dataset")] | Annotated[dict[Word, Data], Tag("datasets")], Discriminator(_is_one_dataset)
    ]
    commands: Commands
    files: tuple[Place, ...] = ()
    """Other files and folders that the commands read, by their paths from the protocol's folder."""
    arms: dict[Word, dict[Word, Value | Annotated[list[Value], Field(min_length=1), Distinct]]] = Field(min_length=2)
    claims: tuple[Claim, ...] = Field(min_length=1, max_length=100)
    search: Search = Search()
    alpha: float = Field(default=0.05, ge=1e-4, lt=0.5)
    repeatable: bool = True
    """Whether the training command gives the same output again for the same seed."""

    @model_validator(mode="after")
    def _holds_together(self) -> Self:
        if problem := next(self._problems(), None):
            raise ValueError(problem)
        trials = {f"trials.{arm}": self.trials_of(arm) for arm in self.arms if self.trials_of(arm)}
        # These follow from the arms, so a file need not state them. One that does is held to its own figures.
        for unit, total in trials.items():
            self.budgets.setdefault(unit, Budget(total=total))
        vars(self)["test_owner"] = self._implied_owner()  # So does this, and readers without the study need it.
        return self

    def _implied_owner(self) -> Owner | None:
        seals = [data.test for data in self.datasets.values() if isinstance(data.test, Seal)]
        return Owner(test=seals[0], metrics=self.metrics) if seals else None

    def _problems(self) -> Iterator[str]:
        if self.confirmation:
            yield "confirmation: a comparison is tested on its own test data, and needs no beacon"
        if self.test_owner not in (None, owner := self._implied_owner()):
            yield "test_owner: a comparison takes its owner from data.test, and their metrics from the claims"
        if owner and len(self.datasets) > 1:
            yield "data: a comparison whose test data stays with an owner has only one dataset"
        if owner and (numbers := len(self.arms) * len(self.final_seeds) * len(self.metrics)) > MAX_OWNER_NUMBERS:
            yield f"the test data's owner would release {numbers:,} numbers; the limit is {MAX_OWNER_NUMBERS:,}"
        for number, claim in enumerate(self.claims):
            for arm in {claim.better, claim.than} - self.arms.keys():
                yield f"claims.{number}: there is no arm {arm!r}; there are {', '.join(self.arms)}"
        yield from self._unclear_directions()
        yield from self._unfit_permutation_tests()
        used = self.commands.uses("train") | self.commands.uses("evaluate")
        reserved, models = _FILLED_IN["train"] | _FILLED_IN["evaluate"], set(self.pretrained_models)
        for name in models & reserved:
            yield f"pretrained_models.{name}: Sealroom fills in {{{name}}}, so a model cannot have that name"
        for arm, settings in self.arms.items():
            for name in settings.keys() & (reserved | models):
                yield f"arms.{arm}.{name}: Sealroom fills in {{{name}}}, so a setting cannot have that name"
            for name in settings.keys() - used:
                yield f"arms.{arm}.{name}: no command has {{{name}}}, so this setting would do nothing"
            for command, filled_in in _FILLED_IN.items():
                for name in sorted(self.commands.uses(command) - filled_in - models - settings.keys()):
                    known = ", ".join(f"{{{each}}}" for each in sorted(filled_in | models))
                    yield f"commands.{command} has {{{name}}}, which arms.{arm} does not set and is none of {known}"
        for command, names in _NEEDED.items():
            yield from (f"commands.{command} must have {{{n}}}" for n in names if n not in self.commands.uses(command))
        searches = any(map(self.trials_of, self.arms))
        if (searches or "validation" in used) and not all(data.validates for data in self.datasets.values()):
            yield "data: there is no validation data, which a list of settings or {validation} needs"
        if sum(map(self.trials_of, self.arms)) + len(self.arms) * len(self.final_seeds) * len(self.datasets) > MAX_FITS:
            yield f"this comparison has more than {MAX_FITS:,} fits, which is the limit"

    def _unclear_directions(self) -> Iterator[str]:
        lower: dict[str, bool] = {}
        for number, claim in enumerate(self.claims):
            if lower.setdefault(claim.metric, claim.lower_is_better) != claim.lower_is_better:
                yield f"claims.{number}: lower_is_better differs from that of an earlier claim on {claim.metric}"
        if (metric := self.search.metric) and metric not in lower and self.search.lower_is_better is None:
            yield f"search: no claim is on {metric}, so say whether a lower one is better, with lower_is_better"

    def _unfit_permutation_tests(self) -> Iterator[str]:
        """A permutation test has a smallest p. At best, it shares alpha only with the claims of its kind."""
        kinds = [(claim.test, claim.hypothesis) for claim in self.claims]
        for number, kind in enumerate(kinds):
            if kind[0].endswith("permutation"):
                from sealroom.stats import fewest_seeds

                if len(self.datasets) > 1:
                    yield f"claims.{number}: several datasets are compared by a bootstrap, not by a {kind[0]} test"
                if len(self.final_seeds) < (fewest := fewest_seeds(*kind, self.alpha / kinds.count(kind))):
                    yield f"claims.{number}: with fewer than {fewest} seeds, no scores could decide this {kind[0]} test"

    @property
    def datasets(self) -> dict[str, Data]:
        return {ONLY_DATASET: self.data} if isinstance(self.data, Data) else dict(sorted(self.data.items()))

    def input_name(self, dataset: str, key: str) -> str:
        """The name on record of a split or a table: its path, if that is a short one within the protocol's folder."""
        data = self.datasets[dataset]
        path = posixpath.normpath(data.places[key])
        is_outside = path.partition("/")[0] in ("", ".", "..") or path.startswith("~")
        return f"(elsewhere)/{dataset}/{data.name_of(key)}" if is_outside or len(path) > _LONGEST_NAME else path

    @property
    def metrics(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(claim.metric for claim in self.claims))

    @property
    def final_seeds(self) -> list[int]:
        return list(range(self.seeds) if isinstance(self.seeds, int) else self.seeds)

    @property
    def search_seeds(self) -> list[int]:
        """These are not among the final seeds, so that a setting's luck in the search does not carry over."""
        return [max(self.final_seeds) + 1 + n for n in range(self.search.seeds)]

    def candidates_of(self, arm: str) -> int:
        return math.prod(len(value) for value in self.arms[arm].values() if isinstance(value, list))

    def trials_of(self, arm: str) -> int:
        """How many fits the search for this arm's settings takes."""
        return self.candidates_of(arm) * self.search.seeds * len(self.datasets) if self.candidates_of(arm) > 1 else 0

    @property
    def search_metric(self) -> tuple[str, bool]:
        """What the search goes by, and whether lower is better. By default, as in the first claim on that metric."""
        metric = self.search.metric or self.claims[0].metric
        lower = next((claim.lower_is_better for claim in self.claims if claim.metric == metric), False)
        return metric, lower if self.search.lower_is_better is None else self.search.lower_is_better
