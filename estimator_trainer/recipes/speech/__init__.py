"""Speech to text, in place of the trainers of OpenSeq2Seq and TensorflowASR."""
