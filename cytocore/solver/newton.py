"""Proximal Newton along a path of penalties, for the lasso, the group lasso and ridge, of classes or of Cox's model.

Newton steps move only the *working set*: the blocks that are in the model or want to enter. Its Hessian and Cholesky
factor are kept from step to step and from λ to λ while they still serve.

The kernels share a file because numba's cache does not notice a change in a callee's file.
"""

import math

import numpy as np

from cytocore.arrays import BoolArray, FloatArray, IntArray
from cytocore.kernels import kernel, ordered_subroutine, subroutine
from cytocore.solver.problem import Problem

MAX_NEWTON_STEPS = 200  # for each λ
MAX_SWEEPS = 50
MAX_HALVINGS = 30
FEW_BLOCKS = 32  # so many may always enter at once
ROWS_FOR_A_STEP = 12  # so many rows of the Hessian cost as much as a Newton step
# The Hessian only steers, so single precision serves; this share of its diagonal outweighs the rounding.
DAMPING = 4e-6
LEAST_CURVATURE = 1e-30  # a feature may be constant among all who are ever at risk
# Probabilities stay above exp(−30): their products would otherwise be subnormal in single precision, and slow.
MAX_LOG_ODDS = 30.0
MAX_LOG_HAZARD = 600.0  # keeps the sum over a risk set above 0, and its reciprocal finite


@subroutine
def _dot(left: FloatArray, a: int, right: FloatArray, b: int, length: int) -> float:
    """left[a, :length] @ right[b, :length]"""
    total = 0.0
    for i in range(length):
        total += left[a, i] * right[b, i]
    return total


@ordered_subroutine  # blocks are short: left in order, this loop is small enough to be inlined
def _inner(left: FloatArray, right: FloatArray, start: int, stop: int) -> float:
    """left[start:stop] @ right[start:stop]"""
    total = 0.0
    for i in range(start, stop):
        total += left[np.uint64(i)] * right[np.uint64(i)]
    return total


@ordered_subroutine
def _norm(values: FloatArray, start: int, stop: int) -> float:
    if stop == start + 1:  # the lasso's blocks
        return abs(values[np.uint64(start)])
    return math.sqrt(_inner(values, values, start, stop))


@subroutine
def _penalty(beta: FloatArray, edges: IntArray, weights: FloatArray, blocks: int) -> float:
    total = 0.0
    for b in range(blocks):
        total += weights[b] * _norm(beta, edges[b], edges[b + 1])
    return total


@subroutine
def _exp(x: float) -> float:
    """For x ≤ 0, as the 64th power of a Taylor series. Unlike the C library's, it runs in vector lanes."""
    x = max(x, -MAX_LOG_ODDS) / 64
    series = 1 / 120 + x * (1 / 720 + x * (1 / 5040 + x * (1 / 40320 + x * (1 / 362880))))
    return (1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * series))))) ** 64


@subroutine
def _loss(problem: Problem, variables: IntArray, beta: FloatArray, size: int, fitted: FloatArray) -> float:
    """−log-likelihood / n. Leaves each target's expected value in `fitted`."""
    design, targets = problem.design, problem.targets
    (scores, n), loss = targets.shape, 0.0
    for k in range(scores):
        for i in range(n):
            fitted[k, i] = 0.0
        rows, values, count = np.zeros(size + 4, np.int64), np.zeros(size + 4), 0
        for a in range(size):
            if beta[a] != 0.0 and problem.score_of[variables[a]] == k:
                rows[count], values[count] = problem.row_of[variables[a]], beta[a]
                count += 1
        for a in range(0, count, 4):  # four rows a pass spare three quarters of the writing
            r, s, t, u = rows[a], rows[a + 1], rows[a + 2], rows[a + 3]
            w, x, y, z = values[a], values[a + 1], values[a + 2], values[a + 3]
            for i in range(n):
                fitted[k, i] += w * design[r, i] + x * design[s, i] + y * design[t, i] + z * design[u, i]
        loss -= _dot(fitted, k, targets, k, n)
    if len(problem.events_at):
        return (loss + _expect_events(problem.events_at, fitted)) / n
    return (loss + _expect_classes(fitted)) / n


@subroutine
def _expect_classes(fitted: FloatArray) -> float:
    """Turn scores into probabilities. Gives the sum over the samples of ln Σ exp(score)."""
    (scores, n), loss = fitted.shape, 0.0
    # Each pass is one plain loop over the samples, so that it runs in vector lanes.
    tops, totals = np.empty(n), np.empty(n)
    for i in range(n):
        tops[i] = 0.0 if scores == 1 else -math.inf
    for k in range(scores):
        for i in range(n):
            tops[i] = max(tops[i], fitted[k, i])
    for i in range(n):
        totals[i] = _exp(-tops[i]) if scores == 1 else 0.0  # the first of two classes has a score of 0
        loss += tops[i]
    for k in range(scores):
        for i in range(n):
            fitted[k, i] = odds = _exp(fitted[k, i] - tops[i])
            totals[i] += odds
    for k in range(scores):
        for i in range(n):
            fitted[k, i] /= totals[i]
    for start in range(0, n, 64):  # one logarithm of a product stands for 64
        product = 1.0
        for i in range(min(64, n - start)):
            product *= totals[np.uint64(start + i)]
        loss += math.log(product)
    return loss


@ordered_subroutine
def _expect_events(events_at: FloatArray, fitted: FloatArray) -> float:
    """Turn scores into expected events. Gives the sum over the events of ln Σ exp(score) of those at risk.

    The Hessian needs two more rows of `fitted`: each sample's relative hazard, and 1 / their sum up to it.
    """
    n, top = len(events_at), -math.inf
    for i in range(n):
        top = max(top, fitted[0, i])
    loss = at_risk = cumulative_hazard = 0.0
    for i in range(n):
        fitted[1, i] = math.exp(max(fitted[0, i] - top, -MAX_LOG_HAZARD))
        at_risk += fitted[1, i]
        fitted[2, i] = 1.0 / at_risk
        if events_at[i]:
            loss += events_at[i] * (top + math.log(at_risk))
    for i in range(n - 1, -1, -1):
        cumulative_hazard += events_at[i] * fitted[2, i]
        fitted[0, i] = fitted[1, i] * cumulative_hazard
    return loss


@ordered_subroutine
def _weigh_by_risk(problem: Problem, rows: IntArray, fitted: FloatArray, weighted: FloatArray) -> None:
    """Four rows of the design times the Hessian of Cox's loss by the scores, in two running sums.

    A running sum waits for its last term, so four take no longer than one.
    """
    design, n = problem.design, len(problem.events_at)
    r, s, t, u = rows[0], rows[1], rows[2], rows[3]
    at_risk = np.empty((n, 4))
    w = x = y = z = 0.0
    for i in range(n):
        hazard = fitted[1, i]
        w, x = w + hazard * design[r, i], x + hazard * design[s, i]
        y, z = y + hazard * design[t, i], z + hazard * design[u, i]
        at_risk[i, 0], at_risk[i, 1], at_risk[i, 2], at_risk[i, 3] = w, x, y, z
    w = x = y = z = 0.0
    for i in range(n - 1, -1, -1):
        expected, hazard, share = fitted[0, i], fitted[1, i], fitted[2, i]
        step = problem.events_at[i] * share
        w, x = w + step * (share * at_risk[i, 0]), x + step * (share * at_risk[i, 1])
        y, z = y + step * (share * at_risk[i, 2]), z + step * (share * at_risk[i, 3])
        weighted[0, i], weighted[1, i] = expected * design[r, i] - hazard * w, expected * design[s, i] - hazard * x
        weighted[2, i], weighted[3, i] = expected * design[t, i] - hazard * y, expected * design[u, i] - hazard * z


@subroutine
def _multiply(design: FloatArray, rows: IntArray, count: int, weighted: FloatArray, products: FloatArray) -> None:
    """products[:count] = design[rows[:count]] @ weighted.T, three by four sums at a time, which fill the registers."""
    for first in range(0, count, 3):
        a, b, c = rows[first], rows[first + 1], rows[first + 2]
        px = py = pz = qx = qy = qz = rx = ry = rz = sx = sy = sz = np.float32(0)
        for i in range(design.shape[1]):
            p, q, r, s = weighted[0, i], weighted[1, i], weighted[2, i], weighted[3, i]
            x, y, z = design[a, i], design[b, i], design[c, i]
            px, py, pz = px + p * x, py + p * y, pz + p * z
            qx, qy, qz = qx + q * x, qy + q * y, qz + q * z
            rx, ry, rz = rx + r * x, ry + r * y, rz + r * z
            sx, sy, sz = sx + s * x, sy + s * y, sz + s * z
        totals = px, qx, rx, sx, py, qy, ry, sy, pz, qz, rz, sz
        for cell in range(12):
            products[first + cell // 4, cell % 4] = totals[cell]


@subroutine
def _extend_hessian(
    problem: Problem, variables: IntArray, size: int, fitted: FloatArray, known: FloatArray, kept: int, ridge: float
) -> FloatArray:
    """The working set's Hessian at `fitted`, of which `known` already holds the first `kept` rows and columns."""
    design, row_of, score_of = problem.design, problem.row_of, problem.score_of
    scores, n = problem.targets.shape
    hessian = np.empty((size, size))
    for a in range(kept):
        for b in range(kept):
            hessian[a, b] = known[a, b]
    weighted, rows = np.zeros((scores, 4, n), np.float32), np.zeros(4, np.int64)
    others, other_rows, products = np.empty(size, np.int64), np.zeros(size + 2, np.int64), np.empty((size + 2, 4))
    for first in range(kept, size, 4):  # four rows a pass spare three quarters of the reading
        stop = min(first + 4, size)
        for a in range(first, stop):
            rows[a - first] = row_of[variables[a]]
        if len(problem.events_at):
            _weigh_by_risk(problem, rows, fitted, weighted[0])
        else:
            for a in range(first, stop):
                values, k = design[rows[a - first]], score_of[variables[a]]
                for c in range(scores):
                    same = 1.0 if k == c else 0.0
                    for i in range(n):
                        weighted[c, a - first, i] = values[i] * fitted[k, i] * (same - fitted[c, i])
        for c in range(scores):
            count = 0
            for b in range(stop):
                if score_of[variables[b]] == c:
                    others[count], other_rows[count] = b, row_of[variables[b]]
                    count += 1
            _multiply(design, other_rows, count, weighted[c], products)
            for place in range(count):
                b = others[place]
                for a in range(first, stop):
                    hessian[a, b] = hessian[b, a] = products[place, a - first] / n
    for a in range(kept, size):
        hessian[a, a] = max(hessian[a, a] * (1.0 + DAMPING) + ridge, LEAST_CURVATURE)
    return hessian


@subroutine
def _sweep(
    hessian: FloatArray, slope: FloatArray, beta: FloatArray, edges: IntArray, penalties: FloatArray, blocks: int
) -> float:
    """One round of block coordinate descent on the quadratic model. Gives the largest pull on any block."""
    size, largest = len(hessian), 0.0
    target = np.empty(size)
    for b in range(blocks):
        start, stop = edges[b], edges[b + 1]
        curvature = 0.0
        for a in range(start, stop):
            curvature += hessian[a, a]
        for a in range(start, stop):
            target[a] = curvature * beta[a] - slope[a]
        norm = _norm(target, start, stop)
        shrink = (1.0 - penalties[b] / norm) / curvature if norm > penalties[b] else 0.0
        for a in range(start, stop):
            change = shrink * target[a] - beta[a]
            if change != 0.0:
                beta[a] += change
                largest = max(largest, curvature * abs(change))
                for i in range(size):
                    slope[i] += change * hessian[a, i]
    return largest


@subroutine
def _solve_on_support(
    hessian: FloatArray,
    slope: FloatArray,
    beta: FloatArray,
    edges: IntArray,
    penalties: FloatArray,
    blocks: int,
    factor: FloatArray,
    factored: IntArray,
) -> FloatArray:
    """Newton's direction in the blocks that are not zero, where the penalty is smooth.

    Row r of the Cholesky `factor` belongs to the variable `factored[r]`, and is kept while all rows above it are.
    """
    work = np.empty((1, len(hessian)))
    rank = np.int64(0)
    for b in range(blocks):
        start, stop, first = edges[b], edges[b + 1], rank
        squared = _inner(beta, beta, start, stop)
        if squared == 0.0 and penalties[b] > 0.0:
            continue
        bend = penalties[b] / math.sqrt(squared) if penalties[b] > 0.0 else 0.0
        for a in range(start, stop):
            if factored[rank] != a or stop - start > 1:
                factored[rank], factored[rank + 1] = a, -1
                for r in range(rank + 1):
                    value = hessian[a, factored[r]] - _dot(factor, rank, factor, r, r)
                    if r >= first and stop - start > 1:
                        same = 1.0 if r == rank else 0.0
                        value += bend * (same - beta[a] * beta[factored[r]] / squared)
                    if r < rank:
                        factor[rank, r] = value * factor[r, r]
                    else:  # the diagonal holds reciprocals
                        factor[r, r] = 1.0 / math.sqrt(max(value, DAMPING * hessian[a, a]))
            solved = _dot(factor, rank, work, np.int64(0), rank)
            work[0, rank] = (-slope[a] - bend * beta[a] - solved) * factor[rank, rank]
            rank += 1
    direction = np.zeros(len(hessian))
    for r in range(rank - 1, -1, -1):
        value = direction[factored[r]] = work[0, r] * factor[r, r]
        for i in range(r):
            work[0, i] -= value * factor[r, i]
    return direction


@subroutine
def _advance(
    hessian: FloatArray,
    slope: FloatArray,
    beta: FloatArray,
    edges: IntArray,
    penalties: FloatArray,
    blocks: int,
    direction: FloatArray,
) -> bool:
    """Go along `direction` while the quadratic model falls. Says whether a block reached zero and stopped the move."""
    size = len(hessian)
    length, blocking = 1.0, -1
    for b in range(blocks):
        squared = _inner(beta, beta, edges[b], edges[b + 1])
        inward = -_inner(beta, direction, edges[b], edges[b + 1])
        if penalties[b] > 0.0 and squared < length * inward:
            length, blocking = squared / inward, b
    moved, change, bent = np.empty(size), np.empty((1, size)), np.empty(size)
    before = _penalty(beta, edges, penalties, blocks)
    for _ in range(MAX_HALVINGS):
        for b in range(blocks):
            for a in range(edges[b], edges[b + 1]):
                change[0, a] = -beta[a] if b == blocking else length * direction[a]
                moved[a] = beta[a] + change[0, a]
        rise = _penalty(moved, edges, penalties, blocks) - before
        for a in range(size):
            bent[a] = _dot(hessian, a, change, np.int64(0), size)
            rise += change[0, a] * (slope[a] + bent[a] / 2)
        if rise <= 1e-14 * before:
            for a in range(size):
                beta[a] = moved[a]
                slope[a] += bent[a]
            return blocking >= 0
        length, blocking = length / 2, -1
    return False


@subroutine
def _check_optimality(
    problem: Problem,
    fitted: FloatArray,
    penalty: float,
    beta: FloatArray,
    residuals: FloatArray,
    gradient: FloatArray,
    pulls: FloatArray,
) -> float:
    """The largest violation of the optimality conditions, in units of λ, as are `residuals` and `gradient`.

    A block at zero may stay there while its pull, ‖gradient‖ / weight, is at most 1. No pull can grow by more than
    the residuals have moved, so `pulls` keeps upper bounds, and a block's gradient is computed only once its bound
    passes 1. That skips most of a wide design.
    """
    edges, weights = problem.edges, problem.weights
    scores, n = problem.targets.shape
    drift = 0.0
    for k in range(scores):
        squared = 0.0
        for i in range(n):
            residual = (fitted[k, i] - problem.targets[k, i]) * (1.0 / penalty)
            squared += (residual - residuals[k, i]) ** 2
            residuals[k, i] = residual
        drift = max(drift, math.sqrt(squared / n))
    due, count = np.empty(len(weights), np.uint32), 0
    for b in range(len(weights)):
        pulls[b] += drift
        due[np.uint32(count)] = b
        count += pulls[b] > 1.0  # with an `if`, a wide path takes a sixth longer
    _fill_gradient(problem, due[:count], residuals, beta, gradient)
    worst = 0.0
    for place in range(count):
        b = due[place]
        start, stop = edges[b], edges[b + 1]
        norm, steepness = _norm(beta, start, stop), _norm(gradient, start, stop)
        if norm > 0.0:
            squared = 0.0
            for v in range(start, stop):
                squared += (gradient[v] + weights[b] * beta[v] / norm) ** 2
            worst = max(worst, math.sqrt(squared))
        else:
            worst = max(worst, steepness - weights[b])
        pulls[b] = math.inf if norm > 0.0 or weights[b] == 0.0 else steepness / weights[b]
    return worst


@subroutine
def _fill_gradient(
    problem: Problem, blocks: IntArray, residuals: FloatArray, beta: FloatArray, gradient: FloatArray
) -> None:
    """For the variables of these blocks."""
    design, edges = problem.design, problem.edges
    scores, n = residuals.shape
    room = len(beta) + 3  # for a last pass that is not full
    variables, rows, totals = np.empty(room, np.uint32), np.zeros(room, np.uint32), np.empty(room)
    for k in range(scores):
        count = 0
        for b in blocks:
            for v in range(edges[b], edges[b + 1]):
                if problem.score_of[v] == k:
                    variables[count], rows[count] = v, problem.row_of[v]
                    count += 1
        for a in range(0, count, 4):  # four rows a pass spare three quarters of the reading of the residuals
            r, s, t, u = rows[a], rows[a + 1], rows[a + 2], rows[a + 3]
            w = x = y = z = 0.0
            for i in range(n):
                w += design[r, i] * residuals[k, i]
                x += design[s, i] * residuals[k, i]
                y += design[t, i] * residuals[k, i]
                z += design[u, i] * residuals[k, i]
            totals[a], totals[a + 1], totals[a + 2], totals[a + 3] = w, x, y, z
        for a in range(count):
            gradient[variables[a]] = totals[a] / n + problem.ridge * beta[variables[a]]


@subroutine
def _dismiss(pulls: FloatArray, working: IntArray, is_working: IntArray, blocks: int) -> int:
    """Drop the blocks that are content at zero from the working set, and give its new size."""
    count = 0
    for b in range(blocks):
        if pulls[working[b]] > 1.0:
            working[count] = working[b]
            count += 1
        else:
            is_working[working[b]] = 0
    return count


@subroutine
def _admit(pulls: FloatArray, working: IntArray, is_working: IntArray, blocks: int) -> int:
    """Add the blocks that want to enter to the working set, and give its new size.

    After a long step in λ thousands may want to, and few will stay. Then only those that pull hardest are let in.
    """
    count, strongest = blocks, 1.0
    for b in range(len(pulls)):
        if pulls[b] > 1.0 and not is_working[b]:
            working[count] = b
            count += 1
            if pulls[b] < math.inf:
                strongest = max(strongest, pulls[b])
    bar = 1.0
    for _ in range(MAX_HALVINGS):
        if count - blocks <= max(blocks, FEW_BLOCKS):
            break
        bar += (strongest - bar) / 4
        candidates, count = count, blocks
        for place in range(blocks, candidates):
            if pulls[working[place]] >= bar:
                working[count] = working[place]
                count += 1
    for place in range(blocks, count):
        is_working[working[place]] = 1
    return count


@kernel
def solve_path(
    problem: Problem,
    lambdas: FloatArray,
    tolerance: float,
    least_loss: float,
    beta: FloatArray,
    solutions: FloatArray,
    losses: FloatArray,
    converged: BoolArray,
) -> int:
    """Fill a row of `solutions` for each λ, from the start `beta`. Ends early below `least_loss`; gives the count."""
    total, total_blocks = len(beta), len(problem.weights)
    scores, n = problem.targets.shape
    fitted = hessian_fitted = np.empty((3 if len(problem.events_at) else scores, n))
    residuals, gradient, pulls = np.zeros(problem.targets.shape), np.zeros(total), np.empty(total_blocks)
    # The working set, and its own compact copy of the coefficients.
    working, is_working = np.empty(total_blocks, np.int64), np.zeros(total_blocks, np.int64)
    variables, edges = np.empty(total, np.int64), np.zeros(total_blocks + 1, np.int64)
    current, trial, slope, penalties = np.empty(total), np.empty(total), np.empty(total), np.empty(total_blocks)
    hessian: FloatArray = np.empty((0, 0))
    factor, factored = np.empty((0, 0)), np.empty(total + 1, np.int64)
    blocks = size = wasted = int(np.int64(0))  # a literal 0 would have every callee compiled twice
    stale = True
    for b in range(total_blocks):
        pulls[b] = math.inf
    for v in range(total):
        variables[v] = v
    loss = _loss(problem, variables, beta, total, fitted)

    for step in range(len(lambdas)):
        penalty, ridge = lambdas[step], problem.ridge * lambdas[step]
        for b in range(blocks):
            penalties[b] = penalty * problem.weights[working[b]]
        objective = loss + _penalty(current, edges, penalties, blocks) + ridge / 2 * _inner(current, current, 0, size)
        # The first move continues the line through the last two solutions; the others are Newton's.
        reach = 0.0
        if step >= 2:
            reach = min(math.log(penalty / lambdas[step - 1]) / math.log(lambdas[step - 1] / lambdas[step - 2]), 2.0)
        for a in range(size):
            guess = current[a] + reach * (current[a] - solutions[max(step - 2, 0), variables[a]])
            trial[a] = guess if guess * current[a] > 0.0 else 0.0
        previous = math.inf
        for newton_step in range(MAX_NEWTON_STEPS):
            for _ in range(MAX_HALVINGS if size else 0):
                loss = _loss(problem, variables, trial, size, fitted)
                reached = loss + _penalty(trial, edges, penalties, blocks) + ridge / 2 * _inner(trial, trial, 0, size)
                if reached <= objective + 1e-13:
                    objective = reached
                    break
                if newton_step > 0:
                    stale = True
                for a in range(size):  # a Newton step is halved; a guess is given up
                    trial[a] = (trial[a] + current[a]) / 2 if newton_step > 0 else current[a]
            for a in range(size):
                beta[variables[a]] = trial[a]
            for b in range(blocks):
                pulls[working[b]] = math.inf
            violation = _check_optimality(problem, fitted, penalty, beta, residuals, gradient, pulls)
            converged[step] = violation <= tolerance

            # A new Hessian is due once the extra steps taken with the old one have cost as much.
            if newton_step > 0 and not converged[step]:
                wasted += 1
            if wasted * ROWS_FOR_A_STEP > size or violation > previous / 2:
                stale = True
            previous = violation
            if not converged[step]:
                kept = size
                if stale:
                    blocks = _dismiss(pulls, working, is_working, blocks)
                    kept = wasted = 0
                    hessian_fitted, factored[0], stale = fitted.copy(), -1, False
                blocks = _admit(pulls, working, is_working, blocks)
                size = 0
                for b in range(blocks):
                    for v in range(problem.edges[working[b]], problem.edges[working[b] + 1]):
                        variables[size] = v
                        size += 1
                    edges[b + 1], penalties[b] = size, penalty * problem.weights[working[b]]
                if size > kept:
                    hessian = _extend_hessian(problem, variables, size, hessian_fitted, hessian, kept, ridge)
                if size > len(factor):
                    factor, factored[0] = np.empty((size + size // 2, size + size // 2)), -1
            for a in range(size):
                current[a] = trial[a] = beta[variables[a]]
                slope[a] = penalty * gradient[variables[a]]
            if converged[step]:
                break
            for sweep in range(MAX_SWEEPS):
                # Sweeps find which blocks are zero, and under ridge none is.
                pull = 0.0 if problem.ridge else _sweep(hessian, slope, trial, edges, penalties, blocks)
                if sweep and pull < penalty * max(tolerance / 4, violation / 100):
                    break
                for _ in range(blocks):
                    direction = _solve_on_support(hessian, slope, trial, edges, penalties, blocks, factor, factored)
                    if not _advance(hessian, slope, trial, edges, penalties, blocks, direction):
                        break
        for v in range(total):
            solutions[step, v] = beta[v]
        losses[step] = loss
        if loss < least_loss:
            return step + 1
    return len(lambdas)
