"""Uploading a table in two steps: see how Foil reads it and correct that, and only then import it."""

from collections.abc import Sequence
from typing import Any

from django import forms
from django.http import QueryDict

from persona_core.tables.intake import AsRead
from persona_core.tables.table import NO_COLUMN
from persona_site.jobs import files
from persona_site.models import StoredFile, User
from persona_site.operations.typed import assignments, listed
from persona_site.views.forms import Form

_ROLE = "role."
# For each of the form's files, the hidden field that names its stored upload.
_KEPT_FIELDS = {"file": "kept", "join": "kept_join"}


class UploadForm(Form):
    """A form that is sent without `preview` imports at once, as a script would want."""

    file = forms.FileField(
        help_text="CSV, TSV, JSON, JSON Lines, xlsx or Parquet; gzip and zip are fine."
    )
    columns = forms.CharField(
        required=False, help_text="If you know them already: response=output, answer=doc.gold"
    )
    encoding = forms.CharField(
        required=False,
        help_text="Only if the text is refused or looks wrong: windows-1250, shift-jis",
    )
    roles: Sequence[str] = ()

    def __init__(self, data: QueryDict | None, uploads: Any = None) -> None:
        super().__init__(data, uploads)
        self.previewing = "preview" in self.data or "dry_run" in self.data
        # How the file was read, once a job has said so.
        self.read: AsRead | None = None
        # The ids of the uploads that came with an earlier sending, by their field.
        self.kept = {
            name: self.data[field] for name, field in _KEPT_FIELDS.items() if self.data.get(field)
        }
        self.kept_name = self.data.get("kept_name", "")
        if "file" in self.files:
            self.kept = {}
        self.fields["file"].required = "file" not in self.kept

    @property
    def options(self) -> dict[str, Any]:
        columns = assignments(listed(self.given["column"])) | chosen_columns(self.roles, self.data)
        return self.given | {"column": columns, "dry_run": self.previewing}

    @property
    def mapping(self) -> list[dict[str, Any]]:
        return mapping_rows(self.roles, self.read, self.data)

    def stored_uploads(self, owner: User) -> dict[str, StoredFile]:
        """Return the files that came with the form, or with its preview, by their field."""
        try:
            stored = {
                name: files.find_upload(file_id, owner) for name, file_id in self.kept.items()
            }
        except files.FileIsGone:
            self.kept = {}
            self.fields["file"].required = True
            raise
        for name in _KEPT_FIELDS:
            if self.given.get(name):
                stored[name] = files.store_upload(self.given[name], owner)

        self.kept = {name: file.pk for name, file in stored.items()}
        self.kept_name = stored["file"].name
        self.fields["file"].required = False
        return stored

    def fields_to_keep(self) -> QueryDict:
        """Return what was sent, with the stored uploads in place of the files."""
        fields = QueryDict(mutable=True)
        fields.update(self.data)
        for name, field in _KEPT_FIELDS.items():
            fields[field] = self.kept.get(name, "")
        fields["kept_name"] = self.kept_name
        return fields


def mapping_rows(roles: Sequence[str], read: AsRead | None, sent: Any) -> list[dict[str, Any]]:
    """For each of Foil's columns, a menu of the file's."""
    return [
        {
            "name": _ROLE + role,
            "role": role,
            "taken": ", ".join(read["taken"].get(role, ())),
            "chosen": sent.get(_ROLE + role, ""),
            "columns": [*read["columns"], NO_COLUMN],
        }
        for role in roles
        if read and read["columns"]
    ]


def chosen_columns(roles: Sequence[str], sent: Any) -> dict[str, str]:
    return {role: column for role in roles if (column := sent.get(_ROLE + role))}
