"""The base of every setting that is stored in a file, and so must be checked when it comes back."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def changed(self, **changes: Any) -> Self:
        """A copy with other values, checked like a new record."""
        return self.model_validate(self.model_dump() | changes)
