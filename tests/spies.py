def spy_on(monkeypatch, owner, name):
    """A list that grows with each call of the method."""
    calls, method = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *a, **k: calls.append(1) or method(*a, **k))
    return calls
