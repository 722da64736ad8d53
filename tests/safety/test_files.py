"""The files that the command reads and writes."""

import io
import os
import resource
import signal
import struct
import subprocess
import zipfile
import zlib
from pathlib import Path

import numpy as np
import onnx.numpy_helper
import pytest
from PIL import Image, ImageOps

REFERENCE = ["--target", "reference", "--no-cache"]
TWO = """graft 1
    input %x: f32[2]
    input %y: f32[2]
    %d = sub(%x, %y)
    %n = neg(%y)
    output d = %d
    output n = %n"""


def write_copier(tensor_type):
    Path("model.txt").write_text(f"graft 1\ninput %x: {tensor_type}\noutput y = %x\n")
    return "model.txt"


def tiff(orientation, order="<", kind=3, tag=0x112):
    value = struct.pack(order + ("H2x" if kind == 3 else "I"), orientation)
    start = (b"II" if order == "<" else b"MM") + struct.pack(order + "HIH", 42, 8, 1)
    return start + struct.pack(order + "HHI", tag, kind, 1) + value + bytes(4)


def attribute(orientation):
    return b'<rdf:Description tiff:Orientation="%d"/>' % orientation


def element(orientation):
    return b"<tiff:Orientation>%d</tiff:Orientation>" % orientation


def encoded(form):
    pixels = np.random.default_rng(0).integers(0, 256, (8, 16, 3), "u1")
    Image.fromarray(pixels).save(file := io.BytesIO(), form)
    return file.getvalue()


def segment(marker, data):
    return struct.pack(">BBH", 0xFF, marker, len(data) + 2) + data


def exif(data):
    return segment(0xE1, b"Exif\0\0" + data)


def xmp(data):
    return segment(0xE1, b"http://ns.adobe.com/xap/1.0/\0" + data)


def jpeg(*segments, before=b"\xff\xdb"):
    return encoded("JPEG").replace(before, b"".join(segments) + before, 1)


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png(*chunks, at=33):
    return encoded("PNG")[:at] + b"".join(chunks) + encoded("PNG")[at:]


XMP_KEY = b"XML:com.adobe.xmp\0"
PROFILE = b"\nexif\n      32\n" + (b"Exif\0\0" + tiff(6)).hex("\n", 9).encode()
PICTURES = {
    "jpeg, after a comment": jpeg(segment(0xFE, b"hello"), exif(tiff(6))),
    "jpeg, after the frame": jpeg(exif(tiff(8, ">")), before=b"\xff\xda"),
    "jpeg, after padding": jpeg(b"\xff\xff", segment(0xEE, b"\xff\xda"), exif(tiff(5))),
    "jpeg, in two segments": jpeg(exif(tiff(7)[:12]), exif(tiff(7)[12:])),
    "jpeg, as a long": jpeg(exif(tiff(6, ">", kind=4))),
    "jpeg, xmp attribute": jpeg(xmp(attribute(6))),
    "jpeg, xmp element": jpeg(xmp(element(3))),
    "jpeg, xmp beside other exif": jpeg(exif(tiff(3, tag=0x128)), xmp(element(8))),
    "jpeg, exif beats xmp": jpeg(xmp(attribute(6)), exif(tiff(1))),
    "jpeg, the last xmp": jpeg(xmp(attribute(6)), xmp(attribute(2))),
    "jpeg, in a comment": jpeg(segment(0xFE, exif(tiff(6)) + xmp(element(6)))),
    "png, after the pixels": png(chunk(b"eXIf", tiff(6)), at=-12),
    "png, with a signature": png(chunk(b"eXIf", b"Exif\0\0" + tiff(4))),
    "png, the last exif": png(chunk(b"eXIf", tiff(6)), chunk(b"eXIf", tiff(8))),
    "png, profile": png(chunk(b"zTXt", b"Raw profile type exif\0\0" + zlib.compress(PROFILE))),
    "png, xmp attribute": png(chunk(b"iTXt", XMP_KEY + b"\0\0\0\0" + attribute(6))),
    "png, packed xmp": png(chunk(b"iTXt", XMP_KEY + b"\1\0en\0\0" + zlib.compress(element(7)))),
    "png, xmp as text": png(chunk(b"tEXt", XMP_KEY + element(5)), at=-12),
    "png, exif beats xmp": png(chunk(b"tEXt", XMP_KEY + element(5)), chunk(b"eXIf", tiff(2))),
}


@pytest.mark.parametrize("name", PICTURES)
def test_a_picture_is_turned_as_pillow_turns_it(command, name):
    Path("picture").write_bytes(PICTURES[name])
    with Image.open("picture") as picture:
        expected = np.asarray(ImageOps.exif_transpose(picture))
    model = write_copier(f"u8{list(expected.shape)}")
    command("run", model, "-i", "picture", "--output-dir", "out", *REFERENCE)
    np.testing.assert_array_equal(np.load("out/output_0.npy"), expected)


def npy_header(shape):
    header = {"descr": "<f4", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), header)
    return file.getvalue()


def write_sparse(start, length):
    Path("large").write_bytes(start)
    os.truncate("large", len(start) + length)


# Each is past the limit on files, or damaged at its end, so that reading it whole shows.
def write_large_npy():
    write_sparse(npy_header((1 << 15, 1 << 15)), 17 << 30)


def write_large_pb():
    write_sparse(b"\x08\x80\x80\x02" * 2 + b"\x10\x01\x4a\x80\x80\x80\x80\x10", 17 << 30)


def write_large_png():
    write_sparse(png(), 17 << 30)


def write_large_npz():
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("x.npy", npy_header((1 << 15, 1 << 15)) + bytes(1 << 20) + b"sound")
    Path("large").write_bytes(file.getvalue().replace(b"sound", b"wrong"))


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (write_large_npy, "it has the shape [32768, 32768]"),
        (write_large_npz, "it has the shape [32768, 32768]"),
        (write_large_pb, "it has the shape [32768, 32768]"),
        (write_large_png, "the input has no height and width"),
    ],
)
def test_a_header_is_checked_before_the_elements_are_read(command, write, cause):
    write()
    assert cause in command("run", write_copier("f32[1, 4]"), "-i", "large", status=4).stderr
    Path("large").unlink()


@pytest.mark.parametrize("save", [np.save, np.savez, np.savez_compressed])
def test_a_large_input_arrives_whole_through_a_pipe(command, save):
    x = np.arange(50_000, dtype="f4")
    save(file := io.BytesIO(), x)
    words = ["run", write_copier("f32[50000]"), "-i", "/dev/stdin", "--output-dir", "out"]
    Path("x").write_bytes(file.getvalue())
    with subprocess.Popen(["cat", "x"], stdout=subprocess.PIPE) as writer:
        command(*words, *REFERENCE, stdin=writer.stdout)
    np.testing.assert_array_equal(np.load("out/output_0.npy"), x)


def test_tensors_in_the_wrong_order_are_not_swapped(command):
    Path("two.txt").write_text(TWO)
    for name, value in [("x", 5), ("y", 3)]:
        tensor = onnx.numpy_helper.from_array(np.full(2, value, "f4"), name)
        Path(f"{name}.pb").write_bytes(tensor.SerializeToString())
    words = ["run", "two.txt", *REFERENCE]
    assert "--input y=y.pb" in command(*words, "-i", "y.pb", "-i", "x.pb", status=2).stderr
    assert "[-2, -2]" in command(*words, "-i", "x=y.pb", "-i", "y=x.pb").stdout


WRITERS = {
    "compile": (["compile", "model.txt", "-o", "out/m.graft", *REFERENCE], "out/m.graft"),
    "run": (["run", "model.txt", "-i", "x.npy", "--output-dir", "out", *REFERENCE], "out/output_0"),
    "report": (["opt", "model.txt", "--report", "out/r.json"], "out/r.json"),
    "new": (["plugins", "new", "pass", "out"], "out/"),
}
# The limit on a file's size stands in for a full disk. Preloaded, this turns it into a kill.
KILLER = """
#include <signal.h>
static void kill_self(int number) { (void)number; raise(SIGKILL); }
sighandler_t signal(int number, sighandler_t handler) {
  struct sigaction action = {.sa_handler = number == SIGXFSZ ? kill_self : handler};
  sigaction(number, &action, 0);
  return SIG_DFL;
}
"""


def limit_file_size():
    resource.setrlimit(resource.RLIMIT_FSIZE, (20, 20))


@pytest.fixture
def _workplace():
    Path("out").mkdir()
    write_copier("f32[64]")
    np.save("x.npy", np.ones(64, "f4"))


@pytest.mark.usefixtures("_workplace")
@pytest.mark.parametrize("writer", WRITERS)
def test_a_kill_while_writing_leaves_nothing(command, run, writer):
    run("cc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-xc", "-", "-o", "killer.so", input=KILLER)
    environment = os.environ | {"LD_PRELOAD": str(Path("killer.so").absolute())}
    words, _ = WRITERS[writer]
    command(*words, env=environment, preexec_fn=limit_file_size, status=-signal.SIGKILL)
    assert list(Path("out").iterdir()) == []


@pytest.mark.usefixtures("_workplace")
@pytest.mark.parametrize("writer", WRITERS)
def test_a_failed_write_names_the_output(command, writer):
    words, output = WRITERS[writer]
    done = command(*words, preexec_fn=limit_file_size, status=1)
    assert f"cannot write {output}" in done.stderr
    assert ".graft-" not in done.stderr
    assert list(Path("out").iterdir()) == []


def test_an_artifact_under_another_name_gets_a_notice(command):
    words = ["compile", write_copier("f32[2]"), *REFERENCE, "-o"]
    assert "ends in .graft" in command(*words, "model.bin").stderr
    assert "ends in .graft" not in command(*words, "model.graft").stderr
