//! Files on HDFS and S3.
