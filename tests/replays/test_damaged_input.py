"""Damaged files and mistyped arguments are read, or refused as bad input. Nothing else is raised."""

import gzip
import io
import json
import random
import sqlite3
from contextlib import closing, suppress

import numpy as np
import pytest
from google.protobuf.json_format import MessageToJson
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

from finsoc_engine.errors import InputError
from finsoc_replays.logs.locating import recognise
from finsoc_replays.logs.options import LogOptions
from finsoc_replays.logs.teams import checkpoint
from finsoc_replays.runner.sweeps import parse_grid
from tracing import TracedProgram, request_of


def damaged(content, copies):
    chance = random.Random(0)
    for _ in range(copies):
        copy = bytearray(content)
        copy[chance.randrange(len(copy))] ^= 1 << chance.randrange(8)
        yield copy


def sample(name):
    with (program := TracedProgram()).agent("a"):
        program.call(json.dumps({"action": "buy"}))
    if name == "log.pb":
        return request_of(program.spans())
    if name == "log.json":
        return MessageToJson(encode_spans(program.spans()), indent=None).encode()
    if name == "log.gz":
        return gzip.compress(b"turn,agent,action\n1,a,buy\n", mtime=0)
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript("PRAGMA page_size = 512; CREATE TABLE d AS SELECT 1 turn, 'a' agent, 'buy' action")
        return database.serialize()


@pytest.mark.parametrize("name", ["log.pb", "log.json", "log.gz", "log.db"])
def test_a_damaged_log_is_read_or_refused(tmp_path, name):
    (file := tmp_path / name).write_bytes(content := sample(name))
    _, importer, files = recognise(file)
    assert sum(map(len, importer.tables(files, LogOptions()))) == 1
    for copy in damaged(content, 60):
        file.write_bytes(copy)
        with suppress(InputError):
            list(importer.tables(files, LogOptions()))


def test_a_damaged_checkpoint_is_never_loaded_with_other_values(tmp_path):
    values = np.arange(600)
    np.savez(saved := io.BytesIO(), **checkpoint.snapshot({"values": values}, 1))
    content, file = saved.getvalue(), tmp_path / checkpoint.STATE_NAME
    file.write_bytes(content)
    assert checkpoint.load(tmp_path)["values"].tolist() == values.tolist()
    directory = content.index(b"PK\x01\x02")
    copies = [content[:directory] + end for end in damaged(content[directory:], 150)]
    for copy in [content.replace(b"(600,)", b"(100,)"), *copies]:
        file.write_bytes(copy)
        assert (state := checkpoint.load(tmp_path)) is None or state["values"].tolist() == values.tolist()


@settings(max_examples=100)
@given(st.lists(st.sampled_from([*"a1=,\"'[]{}@:.-\\ \n", "1e999", "true", "x=1", "1:3:1"]), max_size=8))
def test_any_text_for_vary_gives_levels_or_is_refused(pieces):
    with suppress(InputError):
        assert len(parse_grid(["about=" + "".join(pieces)])["about"]) >= 1


@pytest.mark.parametrize(
    "arguments", [("run", "bank-run", "--set", "llm.persona=caf\udce9"), ("import", "-", "--map", "agent=caf\udce9")]
)
def test_an_argument_that_is_not_utf8_is_refused(finsoc, arguments):
    refused = finsoc(*arguments)
    assert refused.status == 2 and "is not UTF-8 text" in refused.err
