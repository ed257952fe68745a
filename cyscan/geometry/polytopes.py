"""Reflexive polytopes and their triangulations: the one adapter to CYTools."""

import atexit
import importlib
import itertools
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from functools import cache, cached_property
from typing import Any, Literal

import numpy as np

from cyscan.arrays import Ints
from cyscan.environment import with_environment
from cyscan.errors import CyscanError, InputError, OutOfScope
from cyscan.geometry.hodge import batyrev_h11
from cyscan.geometry.polynomial import MAX_MONOMIALS
from cyscan.geometry.toric import MAX_RAYS, ToricVariety, lattice_vectors
from cyscan.identity import stream

Triangulations = Literal["first", "all"] | int

MAX_TRIANGULATIONS = 10_000
MAX_FACE_POINTS = 17  # beyond this CYTools samples the triangulations of a 2-face, and would miss some
QUICK_FACE_POINTS = 10
MAX_BOX = 5_000_000


@cache
def _cytools() -> Any:
    """Import CYTools with no update check and no cache on disk, since it unpickles the one that it finds.

    It takes over signals, even ignored ones, so that a run under nohup would end at logout. They are given back.
    """
    if "cytools" in sys.modules:
        return importlib.import_module("cytools")
    if threading.current_thread() is not threading.main_thread():
        raise CyscanError("CYTools can be loaded only by the main thread; load a toric geometry there first")
    taken = signal.SIGHUP, signal.SIGINT, signal.SIGALRM, signal.SIGTERM
    handlers = {number: signal.getsignal(number) for number in taken}
    try:
        with (
            tempfile.TemporaryDirectory(prefix="cyscan-") as folder,
            with_environment({"CYTOOLS_NO_UPDATE_CHECK": "1", "XDG_CACHE_HOME": folder}),
        ):
            import cytools
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler or signal.SIG_DFL)
    atexit.unregister(sys.modules["cytools.ntfe.ntfe"]._save_cache)
    return cytools


def _hull(points: Ints) -> Any:
    from scipy.spatial import ConvexHull, QhullError

    if np.linalg.matrix_rank(points - points[0]) < points.shape[1]:
        raise InputError(f"the points span fewer than {points.shape[1]} dimensions, so the polytope is not reflexive")
    try:
        return ConvexHull(points)
    except QhullError:
        raise InputError("the points are in too skew a basis of the lattice; reduce it, for example by LLL") from None


def hull_vertices(points: Ints) -> Ints:
    return points[_hull(points).vertices]


def _polar(points: Ints) -> tuple[Ints, Any]:
    """The vertices of {m : <m, p> >= -1 for all points p}, and whether they are exactly the integers returned."""
    hull = _hull(points)
    if hull.equations[:, -1].max() > -1e-12:
        raise InputError("the origin is not inside the polytope, so it is not reflexive")
    normals = np.rint(hull.equations[:, :-1] / hull.equations[:, -1:]).astype(np.int64)
    exact = (np.einsum("fva,fa->fv", points[hull.simplices], normals) == -1).all() and (normals @ points.T >= -1).all()
    return np.array(sorted(set(map(tuple, normals.tolist())))), exact


def _cytools_polytope(vertices: Ints, limit: int, what: str) -> Any:
    """CYTools lists all lattice points at once, and a reflexive polytope has more of them than its volume.

    Above four dimensions it would call PALP, which ends the process when its fixed arrays are full.
    """
    if _hull(vertices).volume > limit:
        raise OutOfScope(f"the polytope has more than the limit of {limit:,} {what}")
    return _cytools().Polytope(vertices, backend="ppl", deterministic_glsm_basis=True)


def anticanonical_characters(rays: Ints) -> Ints:
    """The lattice points m with <m, v> >= -1 for every ray, in lexicographic order."""
    vertices, exact = _polar(rays)
    if exact:
        points = _cytools_polytope(vertices, MAX_MONOMIALS, "monomials").points()
    else:
        points = box_points(rays, 1, vertices.min(0) - 1, vertices.max(0) + 1)
    if len(points) > MAX_MONOMIALS:
        raise OutOfScope(f"the polytope has more than the limit of {MAX_MONOMIALS:,} monomials")
    return np.unique(np.asarray(points, dtype=np.int64), axis=0)


def box_points(rays: Ints, offsets: Ints | int, low: Ints, high: Ints) -> Ints:
    """The lattice points m from `low` to `high` with <m, v> + offset >= 0 for every ray."""
    if np.prod(high - low + 1.0) > MAX_BOX:
        raise OutOfScope("there are too many monomials to list; if the rays are in a skew basis, reduce it by LLL")
    points = np.indices(tuple(high - low + 1)).reshape(len(low), -1).T + low
    for ray, offset in zip(rays, np.broadcast_to(offsets, len(rays))):
        points = points[points @ ray + offset >= 0]
    return points


class ReflexivePolytope:
    """A reflexive polytope in the N lattice, with its dual, the Newton polytope, in M.

    Reflexivity is checked before CYTools sees the vertices, since it lists the lattice points of whatever it is given.
    """

    def __init__(self, vertices: Any, lattice: Literal["N", "M"]) -> None:
        given = lattice_vectors(vertices, "vertices")
        dual, exact = _polar(given)
        if not exact:
            raise InputError("the polytope is not reflexive: a facet is not at lattice distance 1 from the origin")
        self._given = np.unique(given, axis=0) if lattice == "N" else dual

    @cached_property
    def _polytope(self) -> Any:
        return _cytools_polytope(self._given, MAX_RAYS, "lattice points")

    @cached_property
    def rays(self) -> Ints:
        """The boundary points that are not inside facets, in CYTools' order: ray i is its point i + 1."""
        return lattice_vectors(self._polytope.boundary_points_not_interior_to_facets().tolist(), "rays")

    @cached_property
    def h11(self) -> int:
        return batyrev_h11(self.rays, self._polytope.inequalities()[:, :-1])

    def varieties(self, which: Triangulations = "first") -> list[ToricVariety]:
        """The ambient spaces of fine, regular, star triangulations, CYTools' default one first.

        Triangulations that agree on 2-faces, up to a symmetry of the polytope, give the same family of threefolds, and
        only one of them is returned. A count gives at most that many, and a larger count extends a smaller one.
        """
        rays, found = self.rays, [self._triangulated(None)]
        if which not in ("first", 1):
            limit = MAX_TRIANGULATIONS + 1 if isinstance(which, str) else which
            found = list(itertools.islice(self._distinct(itertools.chain(found, self._others(which))), limit))
            if len(found) > MAX_TRIANGULATIONS:
                raise _too_many()
        basis = tuple((np.asarray(self._polytope.glsm_basis()) - 1).tolist())
        fans = [triangulation.simplices()[:, 1:].astype(np.int64) - 1 for triangulation in found]
        return [ToricVariety(rays, basis, fan=fan) for fan in fans]

    def _triangulated(self, heights: Any) -> Any:
        """With no heights, Delaunay's. CYTools' check of them changes nothing here, and takes most of the time."""
        return self._polytope.triangulate(heights=heights, make_star=True, check_heights=False)

    def _others(self, which: Triangulations) -> Iterator[Any]:
        if self.rays.shape[1] != 4:
            raise OutOfScope("only four-dimensional polytopes have their triangulations listed; ask for the first")
        largest = max(len(face.labels) for face in self._polytope.faces(2))
        if largest <= (MAX_FACE_POINTS if which == "all" else QUICK_FACE_POINTS):
            found = self._polytope.ntfe_frsts(as_generator=True, heights_only=True, max_npts=MAX_FACE_POINTS)
            if which == "all":  # heights cost little, and a class has at most one set of them for each symmetry
                most = MAX_TRIANGULATIONS * len(self._polytope.automorphisms())
                if len(found := list(itertools.islice(found, most + 1))) > most:
                    raise _too_many()
            yield from map(self._triangulated, found)
        elif isinstance(which, str):
            raise OutOfScope(f"a 2-face has {largest} points, too many to list all triangulations; ask for a count")
        else:
            rng, heights = stream("triangulations", self.rays), np.r_[0, (self.rays**2).sum(1)]
            for _ in range(100 + 20 * which):
                noisy = heights + rng.normal(size=len(heights)) * rng.uniform(0.02, 0.5)
                if (triangulation := self._triangulated(noisy)).is_fine():
                    yield triangulation

    def _distinct(self, triangulations: Iterator[Any]) -> Iterator[Any]:
        label = {tuple(ray): i + 1 for i, ray in enumerate(self.rays.tolist())}
        symmetries = [
            np.array([0, *(label[tuple(ray)] for ray in (self.rays @ matrix).tolist())])
            for matrix in self._polytope.automorphisms()
        ]
        seen: set[frozenset[tuple[int, ...]]] = set()
        for triangulation in triangulations:
            triangles = triangulation.simplices(on_faces_dim=2)
            if frozenset(map(tuple, triangles.tolist())) not in seen:
                seen.update(frozenset(map(tuple, np.sort(images[triangles]).tolist())) for images in symmetries)
                yield triangulation


def _too_many() -> OutOfScope:
    return OutOfScope(f"more than the limit of {MAX_TRIANGULATIONS:,} triangulations; ask for a count instead of all")


def from_cytools(given: Any) -> tuple[ReflexivePolytope, ToricVariety]:
    """A CYTools Polytope, taken in the N lattice, or a Triangulation, ToricVariety or CalabiYau with its own fan.

    Each keeps its own basis, which need not be the one that its vertices would get.
    """
    if isinstance(given, _cytools().Polytope):
        ReflexivePolytope(given.vertices().tolist(), "N")  # any other has no star triangulation by default
        given = given.triangulate()
    triangulation = given.triangulation() if hasattr(given, "ambient_variety") or hasattr(given, "fan_cones") else given
    if not hasattr(triangulation, "simplices") or getattr(given, "_nef_part", None):
        raise InputError(f"{given!r:.80} is not a polytope, a triangulation or a hypersurface")
    source = triangulation.polytope()
    polytope = ReflexivePolytope(source.vertices().tolist(), "N")
    if not (triangulation.is_fine() and triangulation.is_star()):
        raise InputError("the triangulation must be fine and star")
    place = {tuple(ray): index for index, ray in enumerate(polytope.rays.tolist())}

    def indices(points: Ints) -> list[int]:
        rays = [tuple(point) for point in points.tolist() if any(point)]
        if not place.keys() >= set(rays):
            raise InputError("the triangulation uses points inside facets; make it without them")
        return [place[ray] for ray in rays]

    basis = given.divisor_basis() if hasattr(given, "divisor_basis") else source.glsm_basis()
    if np.ndim(basis) != 1 or 0 in basis:
        raise InputError("the divisor basis must be made of prime toric divisors")
    cones = [indices(source.points(which=labels.tolist())) for labels in triangulation.simplices()]
    return polytope, ToricVariety.from_fan(polytope.rays.tolist(), cones, indices(source.points()[basis]))  # not labels
