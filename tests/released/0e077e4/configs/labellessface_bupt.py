"""The LabellessFace paper: trained on BUPT-Balancedface, tested on RFW (Table 2) and on LFW (Table 3).

    fairjax --config=labellessface_bupt --workdir=runs/bupt --config.data.path=BUPT \
        --config.data.rfw_path=RFW --config.data.lfw_path=LFW

Each set is read as its owners ship it. The backbone is IResNet-34; the variant `resnet34` takes the plain ResNet-34
that the paper cites. launch/face_study.sh runs all five methods. This recipe has not been run on the real data, so it
has no measured time or score.
"""

from ml_collections import ConfigDict

from fairjax.config.encoders import encoder_variants
from fairjax.config.faces import CPU, GPU, SMOKE, face_config


def get_config(variants: str = "") -> ConfigDict:
    fields = GPU | {
        "data.name": "bupt",
        "data.landmarks_path": "",
        "data.max_people": 0,
        "data.rfw_path": "",
        "data.lfw_path": "",
        "data.lfw_pairs_path": "",
        "data.lfw_landmarks_path": "",
        "data.lfw_crop": 134 / 250,  # About what an aligned crop shows of an LFW photograph.
        "data.min_attribute_images": 101,  # The paper keeps attributes with more than 100 samples.
    }
    size = {
        "cpu": CPU | {"train.batch_size": 128, "train.epochs": 20, "data.max_people": 200},
        "smoke": SMOKE | {"data.min_attribute_images": 0},
    }
    backbone = {"resnet34": {"model.name": "resnet34"}} | encoder_variants(variants)
    return face_config(variants, fields, size=size, backbone=backbone)
