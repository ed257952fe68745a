"""Inputs past each limit. As a program, it tries them all under a cap on memory and CPU time, and prints JSON."""

import gzip
import io
import itertools
import json
import resource
import time
import zipfile
from pathlib import Path

import numpy as np

import cyscan
from cyscan.catalogs.cicy_lists import read_cicy_list
from cyscan.catalogs.kreuzer_skarke import read_polytopes
from cyscan.quotients.action_files import action_from_matrices
from cyscan.scan.plan import Plan

MEMORY, SECONDS = 1 << 30, 120
UNITS = np.eye(4, dtype=int).tolist()
FACETS = list(map(list, itertools.combinations(range(5), 4)))
HEADER = "4 5\n"
CHAIN = "".join(f"a{k + 1}: &a{k + 1} [*a{k}]\n" for k in range(50))
LAUGHS = "".join(f"a{k + 1}: &a{k + 1} [*a{k}, *a{k}, *a{k}, *a{k}]\n" for k in range(25))
TANGLE = np.eye(37, dtype=int)[np.random.default_rng(0).permutation(63).reshape(21, 3) % 37].sum(1).tolist()


def file(name, text):
    Path(name).write_text(text)
    return name


def bomb(start, piece, millions):
    """A small file that unpacks to `start` and then millions of characters."""
    block = gzip.compress(piece.encode() * (10**6 // len(piece)))
    Path("bomb.gz").write_bytes(gzip.compress(start.encode()) + block * millions)
    return "bomb.gz"


def archive(shape, zeros):
    """A cymetric file whose arrays claim a shape."""
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": shape})
    with zipfile.ZipFile("data.npz", "w", zipfile.ZIP_DEFLATED) as out:
        out.writestr("X_train.npy", header.getvalue() + bytes(zeros))
    return "data.npz"


def geometry(**keys):
    return lambda: cyscan.load_geometry(keys).polynomials


def named(text):
    return lambda: cyscan.load_geometry(text).polynomials


def polynomial(text, dimension=4):
    return geometry(ambient=dimension, polynomials=text)


def written(name, text):
    return lambda: cyscan.load_geometry(file(name, text))


def job(**keys):
    return lambda: Plan.of({"geometries": {"list": "bicubic"}} | keys).extent


def simplex(*last, lattice="N"):
    return geometry(polytope={"vertices": [*np.eye(len(last), dtype=int).tolist(), list(last)], "lattice": lattice})


CASES = {  # each with a part of its message
    "an endless file": (named("/dev/zero"), "limit of 20 MB"),
    "deep JSON": (written("a.json", "[" * 10**6), "nested deeper"),
    "deep YAML": (written("a.yaml", "[" * 10**6), "nest"),
    "deep aliases": (written("a.yaml", "a0: &a0 [1]\n" + CHAIN), "nested deeper"),
    "an alias bomb": (written("a.yaml", "a0: &a0 [1]\n" + LAUGHS), "limit of 2,000,000 values"),
    "aliases of a long text": (written("a.yaml", f"[&a {'x' * 10**6}{', *a' * 1000}]"), "limit of 2,000,000 values"),
    "an alias of itself": (written("a.yaml", "&a [*a]"), "no anchor above it"),
    "a long number": (written("a.json", f'{{"ambient": {"9" * 10**6}}}'), "limit"),
    "many wrong values": (lambda: cyscan.load_geometry({"rays": [[None] * 1000] * 1000}), "rays[0][0]"),
    "NaN": (written("a.json", '{"ambient": 4, "kahler_moduli": NaN}'), "finite"),
    "infinity": (written("a.json", '{"ambient": 4, "parameters": {"a": -Infinity}}'), "finite"),
    "a huge modulus": (geometry(ambient=4, kahler_moduli=1e308), "limit of 1e+12"),
    "a degree of a million": (named("[[1000000]]"), "limit of 64 coordinates"),
    "a tangled matrix": (geometry(configuration=TANGLE), "limit of 100,000 terms"),
    "many monomials": (geometry(configuration=[[6] + [1] * 30]), "limit of 20000 monomials"),
    "a dimension of 1e15": (geometry(ambient=1e15), "limit of 64 coordinates"),
    "a power of a million": (polynomial("x0^1000000"), "limit of 1000"),
    "a power of a power": (polynomial("(x0^1000)^1000"), "from 0 to 1000"),
    "a power of a sum": (polynomial("(x0 + x1 + x2 + x3 + x4)^1000"), "limit of 20,000 monomials"),
    "many products": (polynomial("(x0 + x1)^200 (x0 + x1)^200" * 999), "limit of 1,000,000 products"),
    "a tower": (polynomial("9^9^9^9 x0"), "out of range"),
    "deep brackets": (polynomial("(" * 10**4), "nested deeper"),
    "a long text": (polynomial("x0 + " * 10**6), "limit of 4,000,000 characters"),
    "huge vertices": (simplex(-1, -1, -1, -(10**30)), "limit of 10000"),
    "a huge polytope": (simplex(-1, -9999, -9998, -9997), "not reflexive"),
    "many lattice points": (simplex(-1, -84, -516, -1204, -1806, lattice="M"), "limit of 1,000 lattice points"),
    "many rays": (geometry(rays=UNITS * 300, cones=FACETS), "limit of 1000"),
    "huge rays": (geometry(rays=[*UNITS, [-9999, -9998, -9997, -9995]], cones=FACETS), "singularity"),
    "huge weights": (named("weights:1,1,1,1,999999999"), "limit on their sum"),
    "weights of many monomials": (named("weights:1,1,1,1,1,1,9000"), "limit of 20,000"),
    "a grid": (job(kahler={"grid": 1e15}), "limit of 100,000,000"),
    "a mesh": (job(kahler={"mesh": [[1, 2, 1e5]] * 3}), "limit of 100,000,000"),
    "a count of 400 digits": (job(kahler={"random": 10**400}), "less than or equal"),
    "members": (job(complex_structure={"random": 1e15}), "less than or equal"),
    "counts that multiply": (job(complex_structure={"random": 1e6}, kahler={"grid": 1e6}), "split it"),
    "many fits": (job(geometries={"kreuzer_skarke": {"h11": 3}}, kahler={"grid": 1e6}, stages="metric"), "split it"),
    "points": (job(stages={"sample": {"points": 1e15}}), "less than or equal"),
    "steps": (job(stages={"metric": {"steps": 1e15}}), "less than or equal"),
    "layers": (job(stages={"metric": {"depth": 1e6}}), "less than or equal"),
    "a timeout": (job(timeout=1e300), "less than or equal"),
    "triangulations": (job(geometries={"kreuzer_skarke": {"h11": 1, "triangulations": 1e15}}), "limit of 10,000"),
    "splits": (job(geometries={"cicy": {"representations": {"depth": 20}}}), "needs a `limit`"),
    "an endless line": (lambda: list(read_polytopes("/dev/zero")), "line 1 is longer"),
    "a bomb of blank lines": (lambda: list(read_polytopes(bomb("", "\n", 4000))), "holds no polytope"),
    "a bomb of long rows": (lambda: list(read_polytopes(bomb(HEADER, "1 " * 10**5 + "\n", 4000))), "limit of 20,000"),
    "a bomb of JSON": (lambda: list(read_polytopes(bomb("[{", " " * 999 + "\n", 4000))), "read whole"),
    "a bomb of braces": (lambda: list(read_cicy_list(bomb("{Num -> ", "{" * 999 + "\n", 4000))), "tokens"),
    "a bomb in a string": (lambda: list(read_cicy_list(bomb('{Num -> "', "a" * 99 + "\n", 4000))), "runs on"),
    "a root of huge order": (lambda: action_from_matrices([[5]], "Z5", [np.eye(5)], [[["rt[10000000]"]]]), "limit"),
    "a huge group": (lambda: action_from_matrices([[5]], "Z999999", [np.eye(5)], [[[1]]]), "from 2 to 256"),
    "a bomb of points": (lambda: cyscan.import_cymetric(archive((10**5, 10), 8 * 10**6), "quintic"), "unpacks"),
    "a false header": (lambda: cyscan.import_cymetric(archive((10**14, 10), 0), "quintic"), "not a readable"),
}


def outcome(attempt):
    start = time.process_time()
    try:
        message = f"accepted: {attempt()!r:.100}"
    except cyscan.InputError as error:
        message = f"refused: {error}"
    except Exception as error:
        message = repr(error)
    return message, time.process_time() - start


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS))
    print(json.dumps({name: outcome(attempt) for name, (attempt, _) in CASES.items()}))
