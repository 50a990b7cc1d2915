import tracemalloc

from earful.jury import read_ratings


def test_reading_a_long_table_holds_no_line_or_name_twice(tmp_path):
    rows = [f"{sound}.wav,L{listener},{1 + sound % 5}" for listener in range(200) for sound in [*range(30)] * 2]
    (path := tmp_path / "panel.csv").write_text("\n".join(["file,listener,rating", *rows]))
    read_ratings(path)  # What it imports is not counted.
    tracemalloc.start()
    try:
        ratings = read_ratings(path)
        held, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert len(ratings.answers) == len(rows)
    assert held / len(rows) < 180
    assert peak / len(rows) < 350
