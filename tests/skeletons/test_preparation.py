import numpy as np
import pytest
from pydantic import ValidationError

from signal_sgn.skeletons.augment import Augmentation, rotation
from signal_sgn.skeletons.clips import Clip
from signal_sgn.skeletons.layouts import KINECT_V1, KINECT_V2, Layout
from signal_sgn.skeletons.synthetic import synthetic_dataset
from tests.support.networks import ODD_TASK, UCLA_TASK, as_sources, random_clips


def test_adjacency_of_three_joints_in_a_row():
    layout = Layout(name="row", joint_names=tuple("abc"), parents=(-1, 0, 1))
    edge = 6**-0.5
    assert np.allclose(
        layout.normalised_adjacency(), [[1 / 2, edge, 0], [edge, 1 / 3, edge], [0, edge, 1 / 2]]
    )


@pytest.mark.parametrize("layout", [KINECT_V1, KINECT_V2])
def test_limbs_hang_together(layout):
    parent = dict(zip(layout.joint_names, np.take(layout.joint_names, layout.bone_origins()), strict=True))
    assert layout.parents.count(-1) == 1
    for side in ("left", "right"):
        assert [parent[f"{side} {part}"] for part in ("hand", "wrist", "elbow", "foot", "ankle", "knee")] == [
            f"{side} {part}" for part in ("wrist", "elbow", "shoulder", "ankle", "knee", "hip")
        ]


@pytest.mark.parametrize(("parents", "cause"), [((1, 0), "loop"), ((-1, 2), "between"), ((-1,), "1 parents")])
def test_a_layout_must_be_a_tree(parents, cause):
    with pytest.raises(ValidationError, match=cause):
        Layout(name="bad", joint_names=("a", "b"), parents=parents)


def test_resampling_is_linear_from_first_frame_to_last():
    xyz = np.array([0.0, 10, 40]).reshape(3, 1, 1, 1)
    resampled = UCLA_TASK.changed(frames=5).resample(Clip("", xyz, None))
    assert resampled.ravel().tolist() == [0, 5, 10, 25, 40]


@pytest.mark.parametrize("frames", [1, 7])
def test_a_still_clip_stays_exactly_still(frames):
    pose = np.random.default_rng(0).normal(size=(1, 1, 20, 3))
    assert (UCLA_TASK.resample(Clip("", pose.repeat(frames, axis=0), None)) == np.float32(pose)).all()


def test_an_absent_person_is_zeros():
    (source,) = as_sources(random_clips(ODD_TASK.changed(persons=1), 1))
    xyz = ODD_TASK.load(source).xyz
    assert xyz[:, 0].all()
    assert not xyz[:, 1].any()


def test_rotation_by_hand():
    assert np.allclose(rotation(0, np.pi / 2) @ (0, 0, 1), (1, 0, 0))
    assert np.allclose(rotation(np.pi / 2, 0) @ (0, 1, 0), (0, 0, 1))


def test_augmentation_turns_a_pose_without_bending_it():
    pose = np.random.default_rng(0).normal(size=(1, 1, 20, 3))
    drawn = Augmentation().draw(pose.repeat(9, axis=0), UCLA_TASK, np.random.default_rng(1))
    assert not np.allclose(drawn, pose, atol=0.01)
    assert np.allclose(drawn @ drawn.mT, pose @ pose.mT, atol=1e-5)


@pytest.mark.parametrize("layout", [KINECT_V1, KINECT_V2, ODD_TASK.layout])
def test_synthetic_clips_say_so_and_have_no_labels(layout):
    dataset = synthetic_dataset(layout)
    assert "synthetic" in dataset.description
    for clip in (source.read() for source in dataset.train):
        assert (clip.label, clip.xyz.shape[1:]) == (None, (1, layout.joints, 3))
        assert np.isfinite(clip.xyz).all()
