import pytest

from fairjax.errors import InputError
from fairjax.methods.method import BUILDERS, build_method
from tests import tiny


@pytest.mark.parametrize("name", sorted(set(BUILDERS) - {"arcface", "cosface", "cifp", "mixfairface", "erm"}))
def test_a_method_named_without_its_fields_is_refused(name):
    config = tiny.config_of("labellessface_demo:smoke,arcface")
    config.method.name = name
    with pytest.raises(InputError, match=r"lacks method\."):
        build_method(config, 4)


@pytest.mark.parametrize("name", ["arcface", "cosface", "magface"])
def test_a_face_method_on_a_two_view_config_is_refused(name):
    config = tiny.config_of("uowreg_cmnist:smoke")
    config.method.name = name
    with pytest.raises(InputError, match=r"lacks method\.scale"):
        build_method(config, 4)
