"""Right answers to the homework that make no effort to meet a budget."""


def polynomial(p, x, out, D, n):
    for i in range(n):
        for d in range(D):
            out[i] += p[d] * x[i] ** d


def row_squares(a, out, M, N):
    for i in range(M):
        for j in range(N):
            out[i] += a[i * N + j] * a[i * N + j]


def symmetric_part(a, out, n):
    for i in range(n):
        for j in range(n):
            out[i * n + j] = a[i * n + j] + a[j * n + i]


def total_gaps(x, y, out, M, N):
    for i in range(M):
        for j in range(N):
            out[i] += abs(x[i] - y[j])


def widest_path(a, b, c, M, N, K):
    for i in range(M):
        for j in range(N):
            c[i * N + j] = min(a[i * K], b[j])
            for k in range(1, K):
                c[i * N + j] = max(c[i * N + j], min(a[i * K + k], b[k * N + j]))


def times_sum(a, b, e, c, M, N, K):
    for i in range(M):
        for k in range(K):
            for j in range(N):
                c[i * N + j] += a[i * K + k] * (b[k * N + j] + e[k * N + j])
