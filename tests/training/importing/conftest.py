import pytest

from tests.support import nnunet


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """Two folds that mark what is bright at high b, as the phantom's tumour is."""
    folder = tmp_path_factory.mktemp("nnunet") / "Dataset501_Site/nnUNetTrainer__nnUNetPlans__3d_fullres"
    return nnunet.write_v2(folder, folds=2, **nnunet.FINDS_TUMOUR)
