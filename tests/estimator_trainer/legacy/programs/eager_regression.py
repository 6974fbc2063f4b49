"""Fits a slope with tf.contrib.eager, and prints what it sees as JSON.

eager_regression.py FOLDER
"""

import json
import sys

import tensorflow as tf
from tensorflow.contrib.eager.python import tfe

tfe.enable_eager_execution()

slope = tfe.Variable(0.0, name="slope")
optimizer = tf.train.GradientDescentOptimizer(0.125)
gradients = tfe.implicit_value_and_gradients(lambda x: tf.square(slope * x - 2 * x))
mean_loss, accuracy = tfe.metrics.Mean("loss"), tfe.metrics.Accuracy()
for x in tfe.Iterator(tf.data.Dataset.from_tensor_slices([1.0, 2.0])):
    loss, pairs = gradients(x)
    optimizer.apply_gradients(pairs)
    mean_loss(loss)
accuracy([1, 2, 3], [1, 2, 0], weights=[1, 2, 1])

path = tfe.Saver([slope]).save(sys.argv[1] + "/model")
slope.assign(0)
tfe.Saver([slope]).restore(path)
print(
    json.dumps([float(value.numpy()) for value in (slope, mean_loss.result(), accuracy.result())])
)
