"""Each fit's queries go, in order, to one worker of its own. The ledger's transcript is the only lasting state."""

import json
from dataclasses import dataclass

from fastapi import Response
from pydantic import ValidationError

from sealroom._base.encoding import by_digest, sha256
from sealroom._base.errors import RefusedError, problems
from sealroom.evaluation.evidence import Evidence
from sealroom.ledger.events import Answered, Released
from sealroom.service.app import Caller
from sealroom.service.messages import Question
from sealroom.service.role import RoleProcess
from sealroom.service.transfers import add_delivery_routes, add_fetch_routes
from sealroom.workers.pool import Worker
from sealroom.workers.task_builders import answer_task, typed_query


@dataclass
class _Session:
    evidence: Evidence
    release: Released
    worker: Worker
    transcript: list[tuple[str, str]]
    heard: int = 0
    """How many of the transcript's queries the worker has seen."""


class Oracle:
    def __init__(self, role: RoleProcess) -> None:
        self.role = role
        self._sessions: dict[tuple[int, str], _Session] = {}
        role.app.post("/answer", response_class=Response)(self.answer)
        add_delivery_routes(role.app, role.store, role.log_call)
        add_fetch_routes(role.app, role.store, role.log_call)

    def answer(self, question: Question, caller: Caller) -> Response:
        key = question.revision, question.fit
        with self.role.exclusively(key):
            session = self._sessions.pop(key, None) or self._open(question)
            try:
                reply = self._reply(session, question, caller)
            except BaseException:
                session.worker.close()  # It may have seen a query that the ledger did not take.
                raise
            self._sessions[key] = session
        return Response(reply, media_type="application/json")

    def _reply(self, session: _Session, question: Question, caller: Caller) -> bytes:
        query = self._typed(session.evidence, question)
        if question.round < len(session.transcript):
            asked, reply = session.transcript[question.round]
            if asked != sha256(query):
                raise RefusedError(f"round {question.round} of {question.fit} was already put with another query")
            self.role.log_repeat("POST /answer", f"{question.fit} round {question.round}", caller)
            return self.role.store.get(reply)

        for asked, _ in session.transcript[session.heard :]:
            session.worker.answer(self.role.store.get(asked))
        output = session.worker.answer(query)
        event = Answered(
            id=question.fit,
            phase=session.release.phase,
            round=question.round,
            query=sha256(query),
            reply=output.result.document,
            receipt=output.result.fingerprinted_receipt,
        )
        self.role.store.put(by_digest(query, output.document), shareable=True)
        self.role.ledger.record(event, caller, question.revision, charges=output.result.charges)
        session.transcript.append((event.query, event.reply))
        session.heard = len(session.transcript)
        return output.document

    @staticmethod
    def _typed(evidence: Evidence, question: Question) -> bytes:
        try:
            return typed_query(evidence, json.dumps(question.query))
        except ValidationError as error:
            raise RefusedError(f"the study declares no such query: {problems(error.errors())[0]}") from error
        except ValueError as error:
            raise RefusedError(f"the query has no canonical form: {error}") from error

    def _open(self, question: Question) -> _Session:
        evidence = self.role.current_evidence()
        revision = evidence.revision
        for number, fit in list(self._sessions):
            ended = number != revision.number or fit in revision.fits or fit in revision.failed_jobs
            if ended and (session := self._sessions.pop((number, fit), None)):
                session.worker.close()
        release = revision.releases.get(question.fit)
        if question.revision != revision.number or release is None or not release.oracle:
            raise RefusedError(f"{question.fit} may not ask the oracle")
        worker = self.role.workers.start(answer_task(evidence, release), self.role.store.blob, question.fit)
        return _Session(evidence, release, worker, revision.transcript(question.fit))
