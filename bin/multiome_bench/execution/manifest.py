"""The YAML manifest of a method that is not a Python script."""

from keyword import iskeyword
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from multiome_bench.contract import Layout
from multiome_bench.io.yaml_models import YamlModel
from multiome_bench.io.yaml_scalars import TYPED


class MethodManifest(YamlModel):
    """The keys of a method's YAML file. `files` and `embeddings` are relative to that file."""

    title: str
    summary: str = ""
    doi: str | None = None
    layouts: list[Layout] = Field(min_length=1)
    embeds_in_umap: bool = False
    needs_labels: bool = False
    container: str | None = Field(None, pattern=r"^\w[\w./:@-]*$")
    command: str | None = None
    files: list[str] = []
    parameters: Annotated[dict[str, Any], TYPED] = {}
    memory_mb: Annotated[int, TYPED] = Field(2000, ge=1)
    embeddings: str | None = None

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        if (self.command is None) == (self.embeddings is None):
            raise ValueError("set either `command` or `embeddings`")
        if self.needs_labels and self.command is None:
            raise ValueError("`needs_labels` requires `command`, as exported draws have no labels")
        for name in self.parameters:
            if not name.isidentifier() or iskeyword(name):
                raise ValueError(f"{name!r} is not a valid parameter name")
        return self
