"""Uses of the libraries of TensorFlow 1's time. `cases.py FOLDER` prints each one's result as JSON.

`answers.json` is that output on Python 3.7, with TensorFlow 1.15.5, Keras 2.2.4, NumPy 1.18.5,
SciPy 1.2.3, pandas 0.25.3, scikit-learn 0.21.3, h5py 2.10 and Pillow 6.2.2. There, `--store` after
the folder wrote the files of `stored.zip`, with the protoc of grpcio-tools 1.24.3.
"""

import io
import json
import os
import pickle
import sys
import threading
import traceback

import h5py
import keras
import numpy as np
import pandas as pd
import scipy.misc
import scipy.ndimage
import scipy.signal
import tensorflow as tf
from PIL import Image

X = np.random.RandomState(0).rand(8, 5, 3).astype("float32")
Y = np.random.RandomState(1).rand(8, 1).astype("float32")
PROTO = """syntax = "proto2";
package shop;
option java_package = "shop";
import "google/protobuf/timestamp.proto";
enum Size { SMALL = 0; LARGE = 1; }
message Order {
  message Item { optional string name = 1 [default = "tea"]; optional Size size = 2; }
  repeated Item items = 1;
  oneof payment { int32 cash = 2; string card = 3; }
  map<string, float> prices = 4;
  optional google.protobuf.Timestamp time = 5;
  repeated int32 codes = 6 [packed = true];
  extensions 100 to 199;
}
extend Order { optional int32 table = 100; }
"""


def store():
    import cloudpickle
    from grpc_tools import protoc
    from sklearn import linear_model, preprocessing

    with open("order.proto", "w") as file:
        file.write(PROTO)
    include = os.path.join(os.path.dirname(protoc.__file__), "_proto")
    protoc.main(["", "-I.", "-I" + include, "--python_out=.", "order.proto"])
    layers = keras.layers
    model = keras.Sequential(
        [
            layers.Conv1D(2, 2, use_bias=False, input_shape=(5, 3)),
            layers.BatchNormalization(),
            layers.LSTM(2),
        ]
    )
    model.add(layers.Dense(1, activity_regularizer=keras.regularizers.l2(0.1)))
    model.compile("adadelta", "mse")
    model.save("model.h5")
    lambda_model().save("lambda.h5")
    scaler = preprocessing.StandardScaler().fit(X[:, 0])
    linear = linear_model.LinearRegression().fit(X[:, 0], Y)
    with open("objects.pickle", "wb") as file:
        pickle.dump([scaler, linear, pd.DataFrame({"a": [1.5, 2]}, index=[3, 7]), X[0]], file)
    with open("function.pickle", "wb") as file:
        cloudpickle.dump(lambda x: x + 1, file)


def lambda_model():
    doubling = keras.layers.Lambda(lambda x: 2 * x, input_shape=(3,))
    return keras.Sequential([doubling, keras.layers.Dense(1)])


def case_keras_resumes_training_and_saves():
    model = keras.models.load_model("model.h5")
    losses = [model.train_on_batch(X, Y, sample_weight=np.arange(8.0)) for _ in range(3)]
    model.save("again.h5")
    return losses, keras.models.load_model("again.h5").predict(X), keras.__version__


def case_keras_numbers_its_layers_from_one():
    keras.backend.clear_session()
    x = keras.layers.Input((1,))
    model = keras.models.Model(input=x, output=keras.layers.Dense(output_dim=1)(x))
    return [layer.name for layer in model.layers], model.output._keras_shape


def case_tf_keras_works_beside_keras():
    model = tf.keras.Sequential([tf.keras.layers.Dense(1, kernel_initializer="ones")])
    return model.predict(X[:, 0]), isinstance(model, keras.Model)


def case_the_weights_of_a_model_with_a_lambda_load():
    model = lambda_model()
    model.load_weights("lambda.h5")
    return model.predict(X[:, 0])


def case_numpy_promotes_scalars_in_every_thread():
    def results():
        return sum(np.full(4, 200, np.uint8)), str((np.ones(2, "f") / np.sqrt(2)).dtype)

    found = [results(), repr([np.float32(0.5)]), float(np.ones((1, 1)))]
    thread = threading.Thread(target=lambda: found.append(results()))
    thread.start()
    thread.join()
    return found


def case_numpy_is_lenient():
    return [
        np.array(list(zip(np.ones((3, 5)), np.ones((3, 2))))).shape,
        np.asarray([[1], [2, 3]]).tolist(),
        np.array([1, 2], float, copy=False),
        np.stack(np.arange(2) * i for i in range(2)),
        np.vstack({"a": [1], "b": [2]}.values()),
        [np.issubdtype(np.float32, np.float), np.issubdtype(np.uint8, int)],
        np.linspace(0, 1, 3.0 if np.__version__ > "2" else 3),  # Floats worked until 1.17.
        np.cast["int32"](2.5),
        X.ptp(),
    ]


def case_scipy_has_its_image_functions():
    picture = np.random.RandomState(2).rand(6, 8, 3)
    scipy.misc.imsave("picture.png", picture)
    read = scipy.misc.imread("picture.png")
    return [
        read,
        scipy.ndimage.imread("picture.png", flatten=True),
        scipy.misc.imread("picture.png", mode="RGBA")[0],
        [scipy.misc.imresize(read, size) for size in ((3, 5), 0.5, 150)],
        scipy.misc.imresize(picture[..., 0], (4, 4), "nearest"),
        scipy.misc.imresize(picture[..., 0], (4, 4), "bicubic", mode="F"),
        scipy.misc.imrotate(read, 30),
        np.array(scipy.misc.toimage(picture.T, cmin=0, cmax=2)),
        np.array(Image.fromarray(read).resize((4, 3), Image.ANTIALIAS)),
    ]


def case_scipy_has_its_moved_names():
    return scipy.signal.hann(4), scipy.misc.comb(4, 2), scipy.zeros(1), scipy.sqrt(-4).imag


def case_pandas_is_lenient():
    table = pd.read_csv(io.StringIO("a,b,c\n1,x,2\n,y,4\n1,2,3,4\n"), error_bad_lines=False)
    table["a"].fillna(0, inplace=True)
    table.ix[0, 2] = 3
    return [
        table.append({"a": 5, "b": "z", "c": 6}, ignore_index=True).drop("b", 1).as_matrix(),
        [table.ix[1, "b"], table.ix[:, 0:2].shape, table.ix[0:1].shape],
        table.mean().values,
        table.groupby("a").mean().values,
        pd.concat([table, table], 1).shape,
        str(pd.get_dummies(table["b"]).values.dtype),
        [name for name, _ in table.iteritems()],
    ]


def case_h5py_gives_strings_as_they_were_written():
    with h5py.File("strings.h5") as file:
        file.attrs.update(text="é", code=b"abc", names=[b"a", b"bc"])
        file["text"], file["code"], file["numbers"] = "é", b"abc", [1]
        found = [file.attrs["text"], file.attrs["code"], file.attrs["names"][1]]
        found += [file["text"].value, file["code"][()]]
        return [(isinstance(x, bytes), len(x)) for x in found], file["numbers"].value


def case_old_protoc_output_loads():
    import order_pb2

    order = order_pb2.Order(cash=3, prices={"tea": 1.5}, codes=[1, 2])
    order.items.add(size=order_pb2.LARGE)
    order.time.seconds = 9
    order.Extensions[order_pb2.table] = 4
    again = order_pb2.Order.FromString(order.SerializeToString())
    return str(again), again.items[0].name, order_pb2.Size.Name(1), again.WhichOneof("payment")


def case_old_pickles_load():
    from sklearn.externals import joblib

    scaler, linear, table, array = joblib.load("objects.pickle")
    return scaler.transform(X[:, 1]), linear.predict(X[:, 1]), table.loc[7, "a"], array


def case_several_arrays_come_as_a_list():
    grid = np.meshgrid([1, 2], [3, 4])
    grid[0] = grid[0] * 2
    return np.block(grid), type(np.broadcast_arrays([1, 2], 3)).__name__


def case_a_column_makes_its_own_variables_as_tensorflow_hub_does():
    asked = []

    class Column(type(tf.feature_column.numeric_column("x"))):
        def create_state(self, state_manager):
            asked.extend([state_manager._trainable, tf.get_variable("own", []).name])

    estimator = tf.estimator.DNNRegressor([1], [Column("x", (1,), None, tf.float32, None)])
    with tf.Graph().as_default():
        estimator.model_fn({"x": tf.ones([2, 1])}, None, "infer", estimator.config)
    return asked


def result(case):
    try:
        return case()
    except Exception:
        return {"error": traceback.format_exc()}


os.chdir(sys.argv[1])
sys.path.append(os.getcwd())
if "--store" in sys.argv:
    store()
results = {name[5:]: result(x) for name, x in list(globals().items()) if name.startswith("case_")}
print(json.dumps(results, default=lambda value: value.tolist()))
