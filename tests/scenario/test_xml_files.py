"""Route files are read in every form that SUMO accepts."""

import gzip
import zlib

import pytest
from crossroads import write_scenario

from trafficmbrl import InputError, Settings
from trafficmbrl.scenario.catalogue import find_scenario
from trafficmbrl.sumo.jobs import start_inspection

ROUTES = '<routes{}><trip id="{}" depart="4000" from="NC" to="CS"/></routes>'


def encode_routes(encoding, vehicle_id):
    declaration = f'<?xml version="1.0" encoding="{encoding}"?>'
    return (declaration + ROUTES.format("", vehicle_id)).encode(encoding)


def write_including_scenario(directory, contents):
    includes = "".join(f'<include href="{index}.xml"/>' for index in range(len(contents)))
    config = write_scenario(directory, includes, "", {"end": -1})
    for index, content in enumerate(contents):
        config.with_name(f"{index}.xml").write_bytes(content)
    return config


def test_departures_are_read_in_any_encoding_compression_or_namespace(tmp_path):
    contents = [
        *(encode_routes(name, f"東{name}") for name in ("Shift_JIS", "GBK", "UTF-32", "utf8")),
        encode_routes("IBM037", "ebcdic"),
        gzip.compress(encode_routes("UTF-16", "gzip")),
        zlib.compress(encode_routes("UTF-8", "zlib")),
        encode_routes("UTF-8", "padded") + b"\0",
        ROUTES.format(' xmlns="urn:routes"', "namespace").encode(),
    ]
    info = start_inspection(write_including_scenario(tmp_path, contents), Settings()).result()
    assert info.duration_s == 4001
    assert sum(info.demand.vehicle_counts) == len(contents)


def test_a_compressed_file_that_includes_itself_is_refused(tmp_path):
    content = gzip.compress(b'<routes><include href="0.xml"/></routes>')
    with pytest.raises(InputError, match=r"0\.xml includes itself"):
        find_scenario(write_including_scenario(tmp_path, [content]))
