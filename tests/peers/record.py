"""Records what libraries that cannot share the tests' environment compute, into ../data.

The arrays have the names that the recipes of docs/coming-from.md give them.

python record.py mxnet        # with mxnet 1.9.1 and numpy < 1.24
python record.py tensorflow   # with tensorflow-cpu 2.22
python record.py tflite_int8  # the same; these are for test_grids_and_images.py
"""

import functools
import pathlib
import sys

import numpy as np

NHWC = np.random.default_rng(0).standard_normal((2, 10, 10, 3), np.float32)


def mxnet():
    import mxnet as mx

    x = mx.nd.array(NHWC.transpose(0, 3, 1, 2))
    window = {"kernel": (3, 3), "stride": (2, 2), "pad": (1, 1), "pool_type": "avg"}
    y = mx.nd.Pooling(x, **window, pooling_convention="full").asnumpy()
    return {"nhwc": NHWC, "like_mxnet": y}


def tensorflow():
    import tensorflow as tf

    @tf.function(input_signature=[tf.TensorSpec(NHWC.shape)])
    def clamped(x):
        return tf.nn.relu6(tf.nn.avg_pool(x, 3, 2, "SAME"))

    converter = tf.lite.TFLiteConverter.from_concrete_functions([clamped.get_concrete_function()])
    lite = tf.lite.Interpreter(model_content=converter.convert())
    lite.allocate_tensors()
    lite.set_tensor(lite.get_input_details()[0]["index"], NHWC)
    lite.invoke()
    return {
        "nhwc": NHWC,
        "like_tensorflow": tf.nn.avg_pool(NHWC, 3, 3, "SAME").numpy(),
        "like_tflite": lite.get_tensor(lite.get_output_details()[0]["index"]),
    }


def tflite_int8():
    import tensorflow as tf

    q = np.random.default_rng(0).integers(-128, 128, (2, 13, 12, 5), np.int8)
    found = {"q": q}
    for window, stride in (2, 2), (3, 1), (4, 3), (12, 1):
        for padding in "VALID", "SAME":
            pool = functools.partial(tf.nn.avg_pool, ksize=window, strides=stride, padding=padding)
            function = tf.function(lambda x, pool=pool: pool(x))
            concrete = function.get_concrete_function(tf.TensorSpec(q.shape))
            converter = tf.lite.TFLiteConverter.from_concrete_functions([concrete])
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
            # A lopsided range, so that the model's zero point is not 0.
            converter.representative_dataset = lambda: [[q.astype("float32") + 60]]
            converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
            converter.inference_input_type = converter.inference_output_type = tf.int8
            lite = tf.lite.Interpreter(model_content=converter.convert())
            lite.allocate_tensors()
            lite.set_tensor(lite.get_input_details()[0]["index"], q)
            lite.invoke()
            y = lite.get_tensor(lite.get_output_details()[0]["index"])
            found[f"{window} {stride} {padding}"] = y
    return found


if __name__ == "__main__":
    name = sys.argv[1]
    found = {"mxnet": mxnet, "tensorflow": tensorflow, "tflite_int8": tflite_int8}[name]()
    np.savez(pathlib.Path(__file__).parents[1] / f"data/{name}.npz", **found)
