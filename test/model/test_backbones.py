import numpy as np
import pytest
import safetensors.torch
import timm
import torch
from lessons import features, pictures, taught

from ebll_ros.errors import EbllError
from ebll_ros.model.create import new_model
from ebll_ros.readout.heads import head_logits
from ebll_ros.settings.model import ModelSettings
from ebll_ros.store.model_state import is_finite


def made(backbone, **values):
    return new_model(
        ModelSettings(**{"weights": "random", "image_size": 64} | values, backbone=backbone)
    )


@pytest.mark.parametrize(
    ("backbone", "sizes"),
    [
        ("resnet18", (512, 512, 960)),
        ("resnet50", (2048, 2048, 3840)),
        pytest.param("vgg16", (512, 4096, 4096), marks=pytest.mark.slow),
        ("alexnet", (256, 4096, 4096)),
        ("vit_small_patch14_dinov2", (384, 384, 384)),
    ],
)
def test_sizes_of_f_and_t_and_the_embedding(backbone, sizes):
    model = made(backbone)
    assert tuple(each.shape[1] for each in features(model, pictures(0, 2))) == sizes
    assert model.statistics.dimension == sizes[2]


@pytest.mark.parametrize(
    "backbone", ["test_resnet", "test_efficientnet", "test_convnext", "mobilenetv3_small_050"]
)
def test_own_weights_and_their_kept_head_give_the_networks_own_logits(tmp_path, backbone):
    whole, images = timm.create_model(backbone, num_classes=7), pictures(0, 4)
    config = whole.pretrained_cfg
    normalised = (np.stack(images) / 255 - config["mean"]) / config["std"]
    inputs = torch.tensor(normalised).float().permute(0, 3, 1, 2)
    # A pass in train mode sets BatchNorm's statistics, without which all logits would be near 0.
    for module in whole.modules():
        module.momentum = 1.0
    whole(inputs)
    safetensors.torch.save_file(whole.state_dict(), tmp_path / "w.safetensors")
    model = made(backbone, weights=str(tmp_path / "w.safetensors"), keep_imagenet=True)
    logits = head_logits(model.parts["head.0"], features(model, images).embedding.numpy())
    np.testing.assert_allclose(logits, whole.eval()(inputs).detach(), atol=1e-3)
    assert is_finite(taught(model, "first", [0], tmp_path, views=1, epochs=1, fit_encoder=False))


def test_own_weights_need_no_classifier_but_must_fit(tmp_path):
    path = str(tmp_path / "w.safetensors")
    safetensors.torch.save_file(timm.create_model("test_resnet", num_classes=0).state_dict(), path)
    assert is_finite(made("test_resnet", weights=path))
    with pytest.raises(EbllError, match="turn keep_imagenet off"):
        made("test_resnet", weights=path, keep_imagenet=True)
    with pytest.raises(EbllError, match="does not fit the backbone"):
        made("test_convnext", weights=path)


@pytest.mark.parametrize(
    ("backbone", "values", "cause"),
    [
        ("resnot18", {}, "Unknown backbone.*such as resnet18"),
        ("hrnet_w18_small", {}, "cannot be a backbone: one of its stages"),
        ("resnet18", {"weights": "absent.safetensors"}, "Cannot read the weights"),
        ("alexnet", {"image_size": 32}, "cannot take an image_size of 32"),
    ],
)
def test_a_backbone_that_cannot_be_made_says_why(backbone, values, cause):
    with pytest.raises(EbllError, match=cause):
        made(backbone, **values)


def test_weights_of_another_backbone_than_the_one_that_is_set_are_refused(tmp_path):
    path = tmp_path / "model.safetensors"
    safetensors.torch.save_file(timm.create_model("resnet18").state_dict(), path)
    with pytest.raises(EbllError, match="mobilenetv3_large_100"):
        new_model(ModelSettings(weights=str(path)))
