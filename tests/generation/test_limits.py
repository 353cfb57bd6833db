"""Input that is past a limit is refused before it has cost much.

Each case runs under a cap on memory and on work.
"""

import json
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet
import pytest

CAPPED = """
import resource, sys
from pathlib import Path
import pyarrow.parquet
from generation.studyfile.load import load_study
from persona_core.errors import FoilError
resource.setrlimit(resource.RLIMIT_DATA, (1500 * 2**20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
try:
    load_study(Path("study.yaml"))
except FoilError as error:
    print(error)
"""


def one_question(length):
    return json.dumps({"question": "x" * length, "answer": 1})


def dictionary_cells(path):
    cells = pa.DictionaryArray.from_arrays(pa.array([0] * 2000), ["x" * 1_900_000])
    table = pa.table({"question": cells, "answer": ["1"] * 2000})
    pyarrow.parquet.write_table(
        table, path, compression="zstd", store_schema=False, dictionary_pagesize_limit=2**22
    )


def long_row():
    return {"question": "q", "answer": "1"} | {f"c{n}": "x" * 1_900_000 for n in range(30)}


CASES = {
    "join": (
        lambda: one_question(60_000),
        "{{ question.text | join(question.text) }}",
        "grows past the limit",
    ),
    "sum": (
        lambda: one_question(900_000),
        "{{ " + " ~ ".join(["question"] * 3000) + " }}",
        "at most 50 values",
    ),
    "loop": (
        lambda: one_question(200_000),
        "{% for c in question.text %}{% if question.text | title == c %}.{% endif %}{% endfor %}",
        "loop works past the limit",
    ),
    "parquet": (dictionary_cells, "{{ question }}", "unpacks to more than"),
    "disjoint columns": (
        lambda: json.dumps({f"c{c}": {f"{c}-{n}": 1 for n in range(35)} for c in range(1900)}),
        "{{ question }}",
        "share almost no keys",
    ),
    "repeated key": (
        lambda: "{" + "".join(f'"k{n}": 1, ' for n in range(60_000)) + '"k59999": 2}',
        "{{ question }}",
        "'k59999' appears twice",
    ),
    "yaml": (
        lambda: one_question(9),
        "q\nanalyses: [" + "a," * 500_000 + "]",
        "limit of 200,000 values",
    ),
    "first json row": (
        lambda: f"{json.dumps(long_row())}\n{one_question(9)}",
        "{{ question }}",
        "row is past the limit",
    ),
    "csv row": (
        lambda: (
            ",".join(long_row()) + "\n" + ",".join(f'"{cell}\n"' for cell in long_row().values())
        ),
        "{{ question }}",
        "row is past the limit",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_it_is_refused_within_the_caps(tmp_path, case):
    content, prompt, cause = CASES[case]
    content(tmp_path / "data") if content is dictionary_cells else (tmp_path / "data").write_text(
        content()
    )
    prompt, _, more = prompt.partition("\n")
    opening = "name: s\nquestions: {file: data}\nfactors: {model: [openai/m]}\n"
    (tmp_path / "study.yaml").write_text(f"{opening}prompts: {{p: {{user: '{prompt}'}}}}\n{more}")
    done = subprocess.run(
        [sys.executable, "-c", CAPPED], cwd=tmp_path, capture_output=True, text=True
    )
    assert cause in done.stdout, (done.returncode, done.stdout[:500], done.stderr[-500:])
