"""`tf.contrib.cudnn_rnn`, in ordinary ops that need no GPU."""

from .._borrow import borrow
from . import compatible, stacked, storage

__all__ = borrow(globals(), compatible, "CudnnCompatibleGRUCell CudnnCompatibleLSTMCell")
__all__ += borrow(globals(), stacked, "CudnnGRU CudnnLSTM CudnnRNNRelu CudnnRNNTanh")
__all__ += borrow(
    globals(),
    storage,
    """
    CudnnGRUSaveable CudnnLSTMSaveable CudnnParamsFormatConverterGRU CudnnParamsFormatConverterLSTM
    CudnnParamsFormatConverterRelu CudnnParamsFormatConverterTanh CudnnRNNReluSaveable
    CudnnRNNTanhSaveable
    """,
)

# Programs import these by name, and `import *` leaves them out.
borrow(
    globals(),
    stacked,
    """
    CUDNN_GRU CUDNN_INPUT_AUTO_MODE CUDNN_INPUT_LINEAR_MODE CUDNN_INPUT_SKIP_MODE CUDNN_LSTM
    CUDNN_RNN_RELU CUDNN_RNN_TANH
    """,
)
borrow(globals(), storage, "CUDNN_RNN_BIDIRECTION CUDNN_RNN_UNIDIRECTION")
