shardq_folder(sqs shardq_client shardq_proto shardq_base PkgConfig::crypto PkgConfig::jansson
              PkgConfig::xxhash)
