"""Uploading a table in two steps: see and correct how Foil reads it, and only then import it.

A role is what Foil uses one of the file's columns as, such as the question or the score.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from django import forms
from django.http import QueryDict

from persona_core.tables.formats import format_names
from persona_core.tables.intake import AsRead
from persona_core.tables.table import NO_COLUMN
from persona_site.jobs import files
from persona_site.models import StoredFile, User
from persona_site.operations.typed import assignments, listed
from persona_site.views.forms import Form

# The menu that chooses a role's column is named by this and the role.
_MENU_PREFIX = "role."
# For each of the form's files, the hidden field that names its stored upload.
_KEPT_FIELDS = {"file": "kept", "join": "kept_join"}


class UploadForm(Form):
    """A form for a table, which keeps the upload between its preview and its import.

    If it is sent without `preview`, it imports at once, as a script would want.
    """

    file = forms.FileField(help_text=f"{format_names()}; gzip and zip are fine.")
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
        # The ids of the uploads that came with an earlier sending, by their field. A new file
        # replaces them all.
        self.kept: dict[str, str] = {}
        if "file" not in self.files:
            for name, hidden_field in _KEPT_FIELDS.items():
                if self.data.get(hidden_field):
                    self.kept[name] = self.data[hidden_field]
        self.kept_name = self.data.get("kept_name", "")
        self.fields["file"].required = "file" not in self.kept

    @property
    def options(self) -> dict[str, Any]:
        """The import's options. A column chosen from a menu outranks one that was typed."""
        values = self.submitted
        columns = assignments(listed(values["column"])) | chosen_columns(self.roles, self.data)
        return values | {"column": columns, "dry_run": self.previewing}

    @property
    def mapping(self) -> list[dict[str, Any]]:
        """The menus from which each role's column can be chosen."""
        return column_menus(self.roles, self.read, self.data)

    def stored_uploads(self, owner: User) -> dict[str, StoredFile]:
        """Store the files that came with the form, and return them and the kept ones by field.

        The form then keeps them all. If a kept one has expired, it raises and asks for a file.
        """
        try:
            stored = {
                name: files.find_upload(file_id, owner) for name, file_id in self.kept.items()
            }
        except files.FileIsGone:
            self.kept = {}
            self.fields["file"].required = True
            raise
        values = self.submitted
        for name in _KEPT_FIELDS:
            if values.get(name):
                stored[name] = files.store_upload(values[name], owner)

        self.kept = {name: file.pk for name, file in stored.items()}
        self.kept_name = stored["file"].name
        self.fields["file"].required = False
        return stored

    def fields_to_keep(self) -> QueryDict:
        """Return what was sent, with the stored uploads in place of the files."""
        fields = QueryDict(mutable=True)
        fields.update(self.data)
        for name, hidden_field in _KEPT_FIELDS.items():
            fields[hidden_field] = self.kept.get(name, "")
        fields["kept_name"] = self.kept_name
        return fields


def column_menus(
    roles: Sequence[str], read: AsRead | None, fields: Mapping[str, Any]
) -> list[dict[str, Any]]:
    """Return a menu of the file's columns for each role, or none if the file has not been read."""
    if not read or not read["columns"]:
        return []
    return [
        {
            "name": _MENU_PREFIX + role,
            "role": role,
            "taken": ", ".join(read["taken"].get(role, ())),
            "chosen": fields.get(_MENU_PREFIX + role, ""),
            "columns": [*read["columns"], NO_COLUMN],
        }
        for role in roles
    ]


def chosen_columns(roles: Sequence[str], fields: Mapping[str, Any]) -> dict[str, str]:
    """Return the columns that were chosen from the menus, by their role."""
    columns = {}
    for role in roles:
        column = fields.get(_MENU_PREFIX + role)
        if column:
            columns[role] = column
    return columns
