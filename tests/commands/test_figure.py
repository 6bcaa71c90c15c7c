import numpy as np
import pytest
from matplotlib.figure import Figure

from fairjax.config.loading import load_config
from fairjax.defaults import FIGURE_CONFIGS
from fairjax.jobs.figure import FIGURES
from fairjax.main import main


def drawn(name, **overrides):
    FIGURES[name].plot(load_config(FIGURE_CONFIGS[name], overrides)).draw(figure := Figure())
    return figure.axes


def test_the_margins_follow_equation_7_at_the_config_s_gamma():
    (axes,) = drawn("margins", **{"method.gamma": "4", "method.harmony": "0.1"})
    curves = {line.get_label(): line.get_data() for line in axes.lines}
    for harmony in (0, 0.1, 1):
        f, d = curves[f"h = {harmony}"]
        np.testing.assert_allclose(d, 2 / (1 + np.exp(4 * np.where(f < 0, 1, harmony) * f)), rtol=1e-5)


@pytest.mark.slow
def test_the_engravings_cross_two_codes_with_two_imprints():
    images = [axes.images[0].get_array() for axes in drawn("engravings", **{"data.image_size": "72"})]
    codes, imprints, first_views, second_views = (images[column::6] for column in (0, 2, 4, 5))
    assert [np.array_equal(code, codes[0]) for code in codes] == [True, True, False, False]
    assert [np.array_equal(imprint, imprints[0]) for imprint in imprints] == [True, False, True, False]
    assert first_views[0].shape == (72, 72) and not np.array_equal(first_views[0], second_views[0])


def test_a_figure_is_written_once_in_the_format_of_its_name(tmp_path, capsys):
    words = ["figure", "margins", f"--out={tmp_path / 'new/d.PNG'}"]
    assert main(words) == 0 and (tmp_path / "new/d.PNG").read_bytes().startswith(b"\x89PNG")
    assert main(words) == 2 and "exists already" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["margins", "--out=d.jpg"], "suffix of --out"),
        (["margins", "--out=d.pdf", "--config=labellessface_demo:arcface"], "has method.harmony"),
        (["engravings", "--out=d.pdf", "--config=uowreg_cmnist"], "such as uowreg_engraving"),
    ],
)
def test_bad_input_writes_nothing(tmp_path, monkeypatch, capsys, words, message):
    monkeypatch.chdir(tmp_path)
    assert main(["figure", *words]) == 2 and message in capsys.readouterr().err and not list(tmp_path.iterdir())
