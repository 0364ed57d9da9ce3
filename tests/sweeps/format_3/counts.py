def low(run):
    return (run.p < 0.5).sum()


def all_low(run):
    return (run.p < 0.15).all()
