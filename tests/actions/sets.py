"""One of each kind of action set, and a membership check that does not use `locate`."""

import numpy as np

from pmbandit.actions import Box, Ellipsoid, Finite, Paths, Polytope, Product, Simplex, TopK

TABLE = {"x": [[0.1, 0.2], [0.5, 0.3], [0.9, 0.0], [0.2, 0.8], [0.4, 0.4]], "n": [0, 1, 2, 3, 4]}
EDGES = [("s", "a"), ("s", "b"), ("a", "b"), ("a", "t"), ("b", "t")]
SETS = {
    "finite": Finite(TABLE),
    "line": Box(x=(-1, 2)),
    "box": Box(x=([0, -1], [1, 0.2]), y=(0, 3)),
    "ranges": Box(n=range(-4, 9, 3), x=(0, 1)),
    "simplex": Simplex("x", 3, total=2),
    "ellipsoid": Ellipsoid("x", [1, 2], radius=0.5, shape=[[2, 0.5], [0.5, 1]]),
    "polytope": Polytope("x", A_ub=[[1, 2, 0]], b_ub=[1], A_eq=[[1, 1, 1]], b_eq=[2]),
    "flat": Polytope("x", A_ub=[[1, 1], [-1, -1]], b_ub=[1, -1]),
    "point": Polytope("x", A_eq=np.eye(2), b_eq=[0.5, 1.5], bounds=(None, None)),
    "integer": Polytope("x", A_ub=[[2, 3, 1]], b_ub=[7], integrality=1),
    "mixed": Polytope("x", A_ub=[[2, 3]], b_ub=[3.5], integrality=[1, 0]),
    "product": Product({"n": [0, 1]}, Simplex("x", 2)),
    "tables": Product(TABLE, {"m": [True, False]}),
    "top": TopK(TABLE, 2),
    "paths": Paths(TABLE, EDGES, source="s", target="t"),
}


def holds(actions, action):
    if isinstance(actions, Product):
        return all(holds(part, action) for part in actions.sets)
    if isinstance(actions, Finite):
        return any(
            all(np.array_equal(rows[i], action[name]) for name, rows in actions.columns.items())
            for i in range(len(actions))
        )
    if isinstance(actions, Box):
        return all(
            action[name] in ends
            if isinstance(ends, range)
            else np.all((ends[0] <= action[name]) & (action[name] <= ends[1]))
            for name, ends in actions.bounds.items()
        )
    if isinstance(actions, TopK):
        return len(set(action["n"])) == len(action["n"]) == actions.k
    if isinstance(actions, Paths):
        return list(action["n"]) in ([0, 3], [1, 4], [0, 2, 4])
    x = action[actions.column]
    if isinstance(actions, Simplex):
        return x.min() >= 0 and abs(x.sum() / actions.total - 1) < 1e-12
    if isinstance(actions, Ellipsoid):
        offset = x - actions.center
        return offset @ np.linalg.solve(actions.shape, offset) <= actions.radius**2 + 1e-12
    return (
        np.all(actions.A_ub @ x <= actions.b_ub + 1e-9)
        and np.allclose(actions.A_eq @ x, actions.b_eq, rtol=0, atol=1e-9)
        and np.all((actions.bounds[:, 0] <= x) & (x <= actions.bounds[:, 1]))
        and np.all(x[actions.integrality] % 1 == 0)
    )
