"""Runs all checks for a workflow, or for the default model and the installation."""

from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from runner.doctor.endpoints import find_endpoints
from runner.doctor.extras import INSTALLATION, check_extras
from runner.doctor.findings import Finding
from runner.doctor.live_checks import TEXT_CHECK, WORKFLOWS_FOLDER
from runner.doctor.live_runs import run_live_checks
from runner.doctor.model_setup import check_model_setup
from runner.doctor.tool_setup import check_sandbox, check_tools
from runner.json_data import Json
from runner.language.builtins import SandboxSettings
from runner.language.loader import load
from runner.language.workflow import Workflow
from runner.models.endpoints import Endpoint, ModelSelection
from runner.runtime.options import Options


@dataclass(frozen=True)
class Checkup:
    workflow: Workflow | None
    inputs: Json
    options: Options
    is_live: bool
    notify: Callable[[str], None]

    async def run(self) -> AsyncIterator[Finding]:
        """Yield each finding as soon as it is known. Raise `InvalidError` if `--model` names an unknown alias."""
        with TemporaryDirectory(prefix="runner-doctor-") as folder:
            home = Path(folder)
            async for finding in self._check_models(home):
                yield finding
            if self.workflow:
                async for finding in check_tools(self.workflow, self.inputs, home):
                    yield finding
            else:
                yield await check_sandbox(INSTALLATION, SandboxSettings.model_construct(), home)
        for finding in check_extras(self.workflow, self.inputs):
            yield finding

    async def _check_models(self, home: Path) -> AsyncIterator[Finding]:
        workflow = self.workflow or load(WORKFLOWS_FOLDER / TEXT_CHECK.file).workflow  # It uses the default model.
        selection = ModelSelection(self.options.models, self.options.default_model)
        selection.validate_aliases(workflow)
        subjects: list[str] = []
        for item in find_endpoints(workflow, self.inputs, selection):
            if isinstance(item, Finding):
                yield item
                continue
            name = f"model `{item.alias}`: {item.model.name}"
            subjects.append(name)
            count = subjects.count(name)
            async for finding in self._check_model(name if count == 1 else f"{name} ({count})", item, home):
                yield finding

    async def _check_model(self, subject: str, endpoint: Endpoint, home: Path) -> AsyncIterator[Finding]:
        findings = await check_model_setup(subject, endpoint)
        for finding in findings:
            yield finding
        if not self.is_live:
            return
        if any(finding.status == "failed" for finding in findings):
            yield Finding(subject, "calls", "skipped", "fix the error above first")
            return
        async for finding in run_live_checks(subject, endpoint, self.options.budget, home, self.notify):
            yield finding
