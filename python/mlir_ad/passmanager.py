"""Pass pipelines, under the names of upstream's `mlir.passmanager`."""

from ._diagnostics import MLIRError
from .ir import Context, Module, Snapshot, get_snapshot, resolve_context, to_bytes

__all__ = ["PassManager"]


class PipelineError(MLIRError, ValueError):
    """A pipeline does not parse. It is a ValueError too, as upstream."""


class PassManager:
    """A pipeline of passes: `ad-differentiate`, `ad-pipeline` and all of upstream's.

    It may run on modules of any context.
    """

    def __init__(self, anchor_op: str = "any", context: Context | None = None) -> None:
        self._context = resolve_context(context)
        self._verify = True
        self._set(to_bytes(anchor_op, "anchor_op") + b"()")

    def _set(self, pipeline: bytes) -> None:
        try:
            self._pipeline = self._context._native.normalize(pipeline)
        except MLIRError as error:
            raise PipelineError(*error.error_diagnostics) from None

    @staticmethod
    def parse(pipeline: str, context: Context | None = None) -> "PassManager":
        """Read a pipeline such as "builtin.module(ad-differentiate,cse)". The outer name may be left out."""
        text = to_bytes(pipeline, "the pipeline").strip()
        manager = PassManager("builtin.module", context)
        if text.partition(b"(")[0].strip() in (b"builtin.module", b"any"):
            manager._set(text)
        else:
            manager.add(pipeline)
        return manager

    def add(self, pipeline: str) -> None:
        """Append passes, such as "cse,func.func(canonicalize)"."""
        start = self._pipeline.removesuffix(b")")
        self._set(start + b"," * (not start.endswith(b"(")) + to_bytes(pipeline, "the pipeline") + b")")

    def enable_verifier(self, enable: bool) -> None:
        """Say whether the IR is verified after each pass, as it is by default."""
        self._verify = bool(enable)

    def run(self, operation: Module) -> None:
        """Transform a module in place. If a pass fails, this raises `MLIRError` and leaves the module as it was."""
        before = get_snapshot(operation)
        operation._snapshot = Snapshot.take(before.program.transform(self._pipeline, self._verify), before)

    def __str__(self) -> str:
        return self._pipeline.decode(errors="replace")
