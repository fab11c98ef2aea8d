import numpy as np
import pytest

from manylabel import Dataset, InputError, ManylabelWarning, write_dataset
from manylabel.study.sources import load_sources


def outline(sources):
    return [(one.name, len(one.rows), one.n_validation, one.n_test) for one in sources]


@pytest.fixture
def write(tmp_path, make_dataset):
    def write(name, n_rows):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        write_dataset(make_dataset(n_rows=n_rows), tmp_path / name)
        return tmp_path / name

    return write


def test_folders_give_their_own_split(write, tmp_path):
    for name, n_rows in [("x-test.arff", 10), ("x-train.arff", 30), ("x-dev.arff", 20)]:
        write(f"three/{name}", n_rows)
    write("two/train.csv", 30), write("two/dev.csv", 20), write("one/latest.csv.gz", 15)
    (tmp_path / "one" / "README.md").write_text("About the data.")
    found = load_sources([tmp_path / name for name in ("three", "two", "one")])
    assert outline(found) == [("three", 60, 20, 10), ("two", 50, 0, 20), ("one", 15, 0, 0)]


def test_files_pair_up_only_if_both_are_listed(write):
    test, train, other = write("x-test.csv", 10), write("x-train.csv", 30), write("y_train.csv", 20)
    write("y_test.csv", 10)
    assert outline(load_sources([test, other, train])) == [("x", 40, 0, 10), ("y_train", 20, 0, 0)]


def test_an_unclear_folder_is_refused_with_what_it_holds(write, tmp_path):
    write("a.csv", 10), write("b.csv", 10)
    with pytest.raises(InputError, match=r"holds 'a\.csv', 'b\.csv'"):
        load_sources(tmp_path)


def test_a_tag_that_only_the_test_rows_have_is_a_label(tmp_path):
    (tmp_path / "train.csv").write_text("size,tags\n1.5,a;b\n2.5,b\n")
    (tmp_path / "test.csv").write_text("size,tags\n3.5,new;a\n")
    with pytest.warns(ManylabelWarning, match="new"):
        (source,) = load_sources(tmp_path)
    assert source.rows.Y.tolist() == [[1, 1, 0], [0, 1, 0], [1, 0, 1]]


def test_parts_are_joined_by_label_name_and_need_the_same_features():
    train = Dataset([[1.0]], [[1, np.nan]], ["x"], ["a", "b"])
    (source,) = load_sources([(train, Dataset([[2.0]], [[1, 0]], ["x"], ["b", "a"]))])
    np.testing.assert_array_equal(source.rows.Y, [[1, np.nan], [0, 1]])
    with pytest.raises(InputError, match="different columns"):
        load_sources([(train, Dataset([[2.0]], [[1, 0]], ["z"], ["a", "b"]))])


def test_names_are_made_distinct(make_dataset):
    sources = load_sources([make_dataset(name=name) for name in ("a", "a 1", "a")])
    assert [source.name for source in sources] == ["a 2", "a 1", "a 3"]


def test_the_standard_folders_are_understood(data_dir):
    found = load_sources([data_dir / name for name in ("flags", "medical", "reuters")])
    assert outline(found) == [
        ("flags", 194, 0, 65),
        ("medical", 978, 0, 645),
        ("reuters", 6000, 0, 0),
    ]
