import argparse

import numpy as np
import pytest

from fairjax.commands.audit import add_arguments, input_request
from fairjax.errors import InputError
from fairjax.labels.audited import read_input
from fairjax.labels.selection import Excluded

PAIRS = [("p1", "p1", 0.75), ("p1", "p2", 0.25), ("p2", "p2", 0.5), ("p3", "p2", -0.125), ("p3", "p3", 0.625)]
SCORES = [score for *_, score in PAIRS]
SAME = [a == b for a, b, _ in PAIRS]
VECTORS = np.random.default_rng(0).normal(size=(6, 9)).round(3)
PEOPLE = ["ana", "ana", "bea", "bea", "cy", "cy"]


@pytest.fixture(autouse=True)
def in_a_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def write(name, text):
    with open(name, "w", encoding="utf-8") as file:
        file.write(text)
    return name


def stopping(found):
    return [doubt.text for doubt in found.reading.doubts if doubt.stops_pass]


def table(header, row):
    """Writes PAIRS with a format in which a and b are the people, y the label, n its opposite and i the row."""
    rows = [row.format(a=a, b=b, s=s, y=int(a == b), n=int(a != b), i=i) for i, (a, b, s) in enumerate(PAIRS)]
    return write("t.txt", "\n".join([header, *rows]).lstrip("\n") + "\n")


def read(*words):
    parser = argparse.ArgumentParser()
    add_arguments(parser)
    return read_input(input_request(parser.parse_args([*words, "--out=unused"])))


@pytest.mark.parametrize(
    ("header", "row", "flags"),
    [
        ("", "{a} {b} {b}/{i} {s}", []),
        ("# bob's five columns", "{a} x {b} x {s}", []),
        ("", "{s} {a}/v/1.wav {b}/v/{i}.wav", []),
        ("", "{y} /data/{a}/1.png /data/{b}/{i}.png {s}", []),
        ("", "{a},{b},{s}", []),
        ("", "{a} {b} {s} {y}", []),
        ("", "9 {s} {b} {i} {a}", ["--columns=score=2,id1=5,id2=3"]),
        ("bio_ref_subject_id,probe_subject_id,probe_attack_type,score", "{a},{b},,{s}", []),
        ("ref_file,com_file,sc,lab", "{a}/1.wav,{b}/2.wav,{s},{y}", []),
        ("file_x,file_y,Decision,net", "set\\{a}\\1.jpg,set\\{b}\\2.jpg,{y},{s}", ["--columns=score=net"]),
        (",u,v,w", "{i},{a},{b},{s}", ["--columns=score=4,id1=2,id2=v"]),
        (",0,1,2", "{i},{a},{b},{s}", []),
        ("id1,id2,score,match", "{a},{b},{s},1", ["--columns=id1=id1,id2=id2"]),
    ],
)
def test_the_fields_layouts_give_the_same_pairs(header, row, flags):
    found = read(table(header, row), *flags)
    assert found.scores.tolist() == SCORES and found.same.tolist() == SAME and not stopping(found)
    assert found.identities.tolist() == [[a, b] for a, b, _ in PAIRS]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("", "{y:.18e} {s:.18e}"),
        ("0,1", "{y},{s}"),
        ("", "u{i} w{i} {s} {y}"),
        ("path1,path2,label,score", "enrolled/{a}.png,probes/{b}.png,{y},{s}"),
        ("p1,p2,label,score", "north/{a}.png,north/{b}.png,{y},{s}\nsouth/a.png,south/b.png,0,"),
    ],
)
def test_labels_serve_where_nothing_names_the_people(header, row):
    found = read(table(header, row))
    scored = ~np.isnan(found.scores)
    assert found.scores[scored].tolist() == SCORES and found.same[scored].tolist() == SAME
    assert found.identities is None and not stopping(found)


def test_no_row_of_a_headerless_table_passes_for_its_header():
    assert read(write("t", "0 7\n1 2\n1 9\n")).scores.tolist() == [7, 2, 9]
    assert read(write("t", "a,a,x,\na,b,x,0.5\nb,b,x,0.7\n")).same.tolist() == [True, False, True]


def test_an_identity_is_one_however_its_number_is_written():
    assert read(write("t", "score,id1,id2\n0.5,2,2.0\n0.1,2,3.0\n")).same.tolist() == [True, False]


@pytest.mark.parametrize(
    ("header", "row", "flags", "message"),
    [
        ("score,label,match", "{s},{y},{n}", [], "'match' and 'label' disagree.* 5 of 5 rows"),
        ("id1,id2,distance,match", "{a},{b},{s},1", [], "'match' and the people.* first on line 3"),
        ("id1,id2,score", "unknown,unknown,{s}", [], "line 2: 'unknown' is no identity"),
        ("id1,id2,score", "{a},-1,{s}", [], "'-1' is no identity"),
        ("id1,id2,score,probe_attack_type", "{a},{b},{s},print", [], "--where=probe_attack_type="),
        ("", "{a} {b} {s} {s}", [], "Give positions"),
        ("", "u{i} w{i} {s}", [], "which column is 'same'"),
        ("", "{a} {b} {s}", ["--columns=score=7"], "no column '7'"),
        ("", "{a} {b} {s}", ["--columns=score=3,id1=1,id2=1"], "two roles"),
        ("score,same,set", "{s},{y},dev", ["--where=set=test"], "no row whose set is 'test'"),
        ("score,same,group1", "{s},{y},a", [], "none for the other image"),
    ],
)
def test_a_table_that_reads_two_ways_is_refused(header, row, flags, message):
    with pytest.raises(InputError, match=message):
        read(table(header, row), *flags)


@pytest.mark.parametrize(
    ("header", "row", "flags", "doubt"),
    [
        ("score,same,match", "{s},{y},1", [], "'same' and 'match' disagree"),
        ("score,same,id1,id2", "{s},{y},{a},p1", [], "'same' and the people"),
        ("score,same,hat", "{s},{y},1\n,0,", ["--attributes=all"], "5 of 10 rows do not say yes or no for 'hat'"),
    ],
)
def test_a_lesser_contradiction_is_handed_on_as_a_doubt(header, row, flags, doubt):
    [found] = read(table(header, row), *flags).reading.doubts
    assert doubt in found.text


def test_naming_the_true_column_settles_a_contradiction():
    found = read(table("score,label,match", "{s},{y},{n}"), "--columns=same=label")
    assert found.same.tolist() == SAME and not stopping(found)


@pytest.mark.parametrize(
    ("name", "flags", "direction"),
    [
        ("cosine", [], (None, None)),
        ("Distance", [], (True, "column name")),
        ("similarity", [], (False, "column name")),
        ("distance", ["--scores=similarities"], (False, "flag")),
    ],
)
def test_the_direction_says_where_it_came_from(name, flags, direction):
    found = read(table(f"{name},same", "{s},{y}"), *flags)
    assert (found.distances, found.direction_from) == direction


def test_where_counts_what_it_excludes_by_group_and_never_parses_it():
    rows = "0.5,1,,n,n\n0.1,0,,n,s\nspoof,?,print,n,s\n0.3,0,mask,s,s\n0.4,0,video,s,\n"
    path = write("t", "score,same,probe_attack_type,bio_ref_region,probe_region\n" + rows)
    found = read(path, "--where=probe_attack_type=", "--group-by=region")
    assert found.scores.tolist() == [0.5, 0.1] and found.attributes["region"].tolist() == [["n", "n"], ["n", "s"]]
    assert found.excluded == Excluded(3, {"region": {"": 1, "n": 1, "s": 3}})
    assert read(path, "--where=3=", "--where=3=MASK").scores.tolist() == [0.5, 0.1, 0.3]


@pytest.mark.parametrize(
    "groups",
    ["identity,race\np1,x\np2,y\n", "Speaker number\trace\np2\ty\np1\tx\n", "path,race\np1/1.png,x\np2/1.png,y\n"],
)
def test_groups_are_joined_by_identity_or_path_and_absent_people_have_none(groups):
    found = read(table("", "{s} {a}/1.png {b}/1.png"), f"--groups={write('g', groups)}")
    assert found.attributes["race"].tolist() == [["x", "x"], ["x", "y"], ["y", "y"], ["", "y"], ["", ""]]
    assert "no row for 1 of the 3" in found.reading.doubts[0].text


def test_where_may_name_a_column_of_the_groups_table():
    groups = write("g", "identity,group,set\np1,x,dev\np2,y,test\np3,y,test\n")
    found = read(table("", "{a} {b} {s}"), f"--groups={groups}", "--where=set=test")
    assert found.scores.tolist() == SCORES[2:] and found.excluded == Excluded(2, {"group": {"x": 2, "y": 1}})


def test_a_groups_table_that_contradicts_itself_is_refused():
    with pytest.raises(InputError, match="line 2 and line 3 disagree about p1"):
        read(table("", "{a} {b} {s}"), "--groups=" + write("g", "identity,group\np1,x\np1,y\n"))


@pytest.mark.parametrize(
    ("text", "scores", "doubts"),
    [
        (",score\n0,51\n1,36\n", [51, 36], 0),
        ("score,\n51,0\n36,1\n", [51, 36], 0),
        (",score,\n0,nan,\n1,36,\n", [np.nan, 36], 0),
        (",0\n4,51\n2,36\n", [51, 36], 0),
        ("0,0.51\n1,0.36\n", [0.51, 0.36], 0),
        ("Scores of 2024\n0,51\n1,36\n0,2\n", [0.51, 1.36, 0.2], 0),
        ("a.png b.png 0.5\nc.png d.png 0.25\n", [0.5, 0.25], 0),
        ("0\n0.5\n0.25\n", [0.5, 0.25], 1),
        ("0\n0.5\n0\n", [0, 0.5, 0], 0),
        ("0\n5\n7\n", [0, 5, 7], 0),
    ],
)
def test_a_list_may_have_an_index_names_or_a_header(text, scores, doubts):
    np.save("i.npy", [[0.125], [0.5]])
    found = read(f"--genuine={write('g', text)}", "--impostor=i.npy")
    np.testing.assert_array_equal(found.scores[found.same], scores)
    assert len(stopping(found)) == doubts
    assert found.scores[~found.same].tolist() == [0.125, 0.5]


@pytest.mark.parametrize(
    ("text", "message"),
    [("0,51\n1,36\n2,40\n", "decimal comma, or an index"), ("0.5 0.25\n0.1 0.2\n", "one score on each line")],
)
def test_a_list_that_reads_two_ways_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        read(f"--genuine={write('g', text)}", "--impostor=g")


def test_a_histogram_counts_the_pairs_at_each_score():
    found = read("--genuine=" + write("g", "3\n2\n"), "--impostor-counts=" + write("h", "0\n40\n0\n2\n"))
    assert found.scores.tolist() == [3, 2, 1, 3] and found.repeats.tolist() == [1, 1, 40, 2]


@pytest.mark.parametrize(
    ("genuine", "counts", "message"),
    [
        ("3", "1\n0.5\n", "line 2: '0.5' is not a count"),
        ("3", "1\n\n4\n", "line 2: no count"),
        ("3", "0\n0\n", "counts 0 pairs"),
        ("0.5", "1\n2\n3\n", "on that scale"),
    ],
)
def test_a_bad_histogram_is_refused(genuine, counts, message):
    with pytest.raises(InputError, match=message):
        read("--genuine=" + write("g", genuine), "--impostor-counts=" + write("h", counts))


def embedding_table(header, row):
    rows = [row.format(p=PEOPLE[i], i=i, k=i // 2, v=",".join(map(str, VECTORS[i]))) for i in range(6)]
    return write("e.csv", "\n".join([header, *rows]).lstrip("\n"))


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("filenames," + ",".join(f"embedding_{k}" for k in range(9)), "{p}/{i}.png,{v}"),
        (",0,1,2,3,4,5,6,7,8,label", "{i},{v},{p}"),
        ("name,embedding", '{p},"[{v}]"'),
        ("", "{p},{v}"),
        ("", "{v},{k}"),
    ],
)
def test_a_table_of_embeddings_is_recognised(header, row):
    found = read(embedding_table(header, row))
    np.testing.assert_allclose(found.embeddings, VECTORS, rtol=1e-6)
    assert found.identity.tolist() in (PEOPLE, list("001122"))


def test_a_label_that_does_not_fit_the_folders_is_not_taken_for_the_person():
    np.savez("e.npz", embeddings=VECTORS, label=[0, 0, 1, 1, 0, 0], path=[f"{name}/1.png" for name in PEOPLE])
    with pytest.raises(InputError, match="'label' and the paths' folders disagree"):
        read("e.npz")
    assert read("e.npz", "--columns=identity=label").identity.tolist() == [0, 0, 1, 1, 0, 0]


def test_an_attribute_called_target_is_no_rival_of_the_label():
    found = read(table("score,same,target", "{s},{y},{n}"), "--attributes=target")
    assert found.attributes["target"].tolist() == [not same for same in SAME] and not stopping(found)


def test_lfws_attribute_scores_are_joined_as_yes_and_no():
    groups = write("g", "#\tperson\timagenum\tHat\np1\t1\t0.5\np2\t1\t-1.5\np3\t1\t2.5\n")
    found = read(table("", "{s} {a}/{a}_0001.jpg {b}/{b}_0001.jpg"), f"--groups={groups}", "--attributes=hat")
    assert found.attributes["hat"].tolist() == [[a != "p2", b != "p2"] for a, b, _ in PAIRS]


@pytest.mark.parametrize("labels", ["\n".join(PEOPLE), "\n".join(["0", *PEOPLE]), "\n".join(["Person", *PEOPLE])])
def test_embeddings_take_their_labels_from_a_file(labels):
    np.save("e.npy", VECTORS)
    np.savetxt("e.txt", VECTORS)
    groups = write("g", "identity,group\nana,x\nbea,y\ncy,x\n")
    for name in ("e.npy", "e.txt"):
        found = read(name, "--identity=" + write("labels", labels), f"--groups={groups}", "--where=group=x")
        np.testing.assert_allclose(found.embeddings, VECTORS[[0, 1, 4, 5]], rtol=1e-6)
        assert found.identity.tolist() == ["ana", "ana", "cy", "cy"]
        assert found.excluded == Excluded(2, {"group": {"y": 2}})


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["e.npy"], "--identity=FILE"),
        (["e.npy", "--identity=five"], "5 labels for 6 embeddings"),
        (["objects.npy", "--identity=five"], "Python objects"),
        (["e.npz", "--group-by=short"], "'short' has shape"),
        (["total.csv"], "line 3: 'Total' is a summary"),
        (["scores.mat"], "scipy.io.loadmat"),
        (["--genuine=g.json", "--impostor=five"], "pandas.read_json"),
        (["--genuine=five", "--impostor=five", "--impostor-counts=five"], "once"),
    ],
)
def test_what_cannot_be_read_gets_its_remedy(words, message):
    np.save("e.npy", VECTORS)
    np.save("objects.npy", np.array([None]))
    np.savez("e.npz", embeddings=VECTORS, identity=PEOPLE, short=[1])
    write("total.csv", "name,e0,e1,e2\nana,1,2,3\nTotal,1,2,3\n")
    write("five", "a\na\nb\nb\nc\n")
    with pytest.raises(InputError, match=message):
        read(*words)


def test_a_table_of_paths_says_which_pairs_are_genuine():
    people = write("g", "path,identity\np1.jpg,a\np2.jpg,b\np3.jpg,c\n")
    found = read(table("img_1,img_2,dist", "{a}.jpg,{b}.jpg,{s}"), f"--groups={people}")
    assert found.same.tolist() == SAME
    assert found.reading.people == "column 'identity' of g"


def test_a_flag_settles_which_column_is_the_key():
    np.savez("e.npz", embeddings=VECTORS, person_id=[0, 0, 1, 1, 2, 2])
    groups = "--groups=" + write("g", "id,volunteer,site\n0,2,x\n1,0,y\n2,1,y\n")
    with pytest.raises(InputError, match="--columns=key="):
        read("e.npz", groups)
    assert read("e.npz", groups, "--columns=key=volunteer").attributes["site"].tolist() == list("yyyyxx")


def test_two_columns_of_people_must_agree():
    np.savez("e.npz", embeddings=VECTORS, speaker=PEOPLE, patient_id=[0, 1, 0, 1, 0, 1])
    with pytest.raises(InputError, match="'speaker' and 'patient_id' disagree"):
        read("e.npz")
