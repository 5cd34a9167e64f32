"""Word count on Spark SQL: `spark-submit on_spark.py INPUT FOLDER`. The input's words are parted by single spaces."""

import sys

from pyspark.sql import SparkSession  # type: ignore[import-not-found]

spark = SparkSession.builder.getOrCreate()
# The default of 200 suits a cluster.
spark.conf.set("spark.sql.shuffle.partitions", spark.sparkContext.defaultParallelism)
counts = spark.sql(
    "SELECT word, count(*) AS n FROM (SELECT explode(split(value, ' ')) AS word FROM {text}) "
    "GROUP BY word ORDER BY word",
    text=spark.read.text(sys.argv[1]),
)
counts.write.csv(sys.argv[2], sep="\t")
spark.stop()
