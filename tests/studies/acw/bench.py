"""Hand-built jobs and evidence, so that the study's functions can be tested without the services."""

import json

from sealroom._base.encoding import json_bytes, sha256
from sealroom.evaluation.evidence import Evidence
from sealroom.ledger import events
from sealroom.ledger.state import Revision
from sealroom.study.definition import function
from sealroom.study.files import Files
from sealroom.study.formats import encode
from sealroom.study.jobs import CheckJob, FitJob, GenerateJob, LabelJob, OracleJob, ScoreJob, Trained
from sealroom.study.plan import Check, Domain, Fit, Freeze
from sealroom.study.protocol import view_of
from sealroom.study.protocol_file import apply_settings, read_document, validate
from sealroom_acw import layout
from sealroom_acw.plan import development_domains
from sealroom_acw.schedule import uniform_schedule
from sealroom_acw.study import ACW


def load_protocol(name, *settings):
    document = read_document(ACW.protocols[name])
    apply_settings(document, settings)
    return validate(ACW.protocol, document, name)


def as_files(*groups):
    blobs = {name: encode(name, value) for group in groups for name, value in group.items()}
    digests = {name: sha256(data) for name, data in blobs.items()}
    return Files(digests, {digests[name]: data for name, data in blobs.items()}.__getitem__)


def generate(protocol, domain):
    secret = bytes.fromhex(domain.seed) if domain.phase == "confirmation" else None
    return function(ACW.generate)(GenerateJob(protocol, domain, secret, as_files()))


def all_files(dataset):
    return as_files(dataset.public, dataset.oracle, dataset.sealed)


def open_oracle(protocol, truth):
    return function(ACW.answer)(OracleJob(view_of(protocol, ACW.oracle_view), "acw", as_files(truth)))


def scored(protocol, arm, place=0):
    """One fit on a development domain. The uniform curriculum stands in for the pilot's."""
    run, domain = Run(protocol), development_domains(protocol)[place]
    queries = uniform_schedule(run.files(domain).load(layout.INITIAL_QUERIES), protocol).queries
    run.published["curricula"] = as_files({"cgbr.npy": queries, "uniform.npy": queries})
    cell = Fit(domain=domain, arm=arm, given="curricula")
    return run.carry_out([cell]).scores[cell.id]


class Books:
    """The evidence of a run, filled in directly."""

    def __init__(self, protocol, standing="rehearsal"):
        self.protocol, self.standing, self.blobs = protocol, standing, {}
        self.revision = Revision(0, events.Registered(protocol=self.put(protocol), budgets=protocol.budgets))

    @property
    def evidence(self):
        opened = events.Opened(study="acw", standing=self.standing, keys={}, version="0")
        return Evidence(opened, self.revision, self.blobs.__getitem__)

    def cells(self):
        for stage in function(ACW.plan)(self.protocol, self.evidence):
            yield from stage.cells

    def decide(self):
        return function(ACW.decide)(self.protocol, self.evidence)

    def put(self, document):
        data = json_bytes(document)
        self.blobs[sha256(data)] = data
        return sha256(data)

    def add_dataset(self, domain, payload):
        self.revision.datasets[domain.id] = events.Generated.model_construct(payload_sha256=payload)

    def add_check(self, check, report):
        self.revision.checks[check.id] = events.CheckRun.model_construct(report=self.put(report))

    def add_fit(self, fit_id, digests, measurements, charges):
        self.revision.fits[fit_id] = events.FitFinished.model_construct(
            files=digests, measurements=self.put(measurements)
        )
        self.revision.charges_by_fit[fit_id].update(charges)

    def add_score(self, fit, score):
        self.revision.scores[fit.id] = events.Scored.model_construct(report=self.put(score))

    def open_pulse(self):
        commitments = tuple(sha256(bytes([n])) for n in range(self.protocol.confirmation.domains))
        self.revision.pulse = events.PulseOpened.model_construct(commitments=commitments)


class Run(Books):
    """Carries out cells in this process, giving each function what its role would."""

    def __init__(self, protocol):
        super().__init__(protocol)
        self.datasets, self.data, self.trained, self.published, self.scores = {}, {}, {}, {}, {}

    def carry_out(self, cells):
        steps = {Domain: self.dataset, Check: self.check, Fit: self.fit, Freeze: lambda _: self.open_pulse()}
        for cell in cells:
            steps[type(cell)](cell)
        return self

    def dataset(self, domain):
        if domain not in self.datasets:
            self.datasets[domain] = generate(self.protocol, domain)
            self.data[domain] = all_files(self.datasets[domain])
            self.add_dataset(domain, self.datasets[domain].payload_sha256)
        return self.datasets[domain]

    def files(self, domain):
        self.dataset(domain)
        return self.data[domain]

    def check(self, cell):
        fits = [self.trained[replica] for fit in cell.fits for replica in fit.replica_ids]
        data = self.files(cell.domain) if cell.domain else as_files()
        checked = function(ACW.checks[cell.name])(CheckJob(self.protocol, cell.domain, data, fits))
        self.published[cell.id] = as_files(checked.files)
        self.add_check(cell, checked.report)

    def labels(self, cell):
        given = self.published[cell.given] if cell.given else as_files()
        return function(ACW.label)(LabelJob(self.protocol, cell, self.files(cell.domain), given))

    def fit(self, cell):
        for replica in cell.replica_ids:
            self.train(cell, replica)
        if cell.scored:
            self.scores[cell.id] = self.score(self.trained[cell.id])
            self.add_score(cell, self.scores[cell.id])

    def train(self, cell, replica):
        dataset, labels, transcript = self.dataset(cell.domain), self.labels(cell), []
        oracle = open_oracle(self.protocol, dataset.oracle) if cell.oracle else None

        def ask(query):
            answer = oracle(query)
            self.revision.charges_by_fit[replica].update(answer.charges)
            transcript.append((json.loads(json_bytes(query)), json.loads(json_bytes(answer.reply))))
            return transcript[-1][1]

        view, seed = (
            view_of(self.protocol, ACW.trainer_view),
            int(cell.domain.seed) if len(cell.domain.seed) < 64 else 0,
        )
        fitted = function(ACW.fit)(FitJob(view, cell.arm, seed, {}, as_files(dataset.public, labels.files), ask))
        files = as_files(fitted.files, {events.WEIGHTS_FILE: fitted.weights})
        self.trained[replica] = Trained(cell, files, transcript)
        self.add_fit(replica, files.digests, fitted.measurements, labels.charges)

    def score(self, trained):
        return function(ACW.score)(ScoreJob(self.protocol, self.files(trained.cell.domain), trained))
