"""Sends and works off three orders with boto3. Only the endpoint tells shardq from Amazon SQS.

Usage: python3 sqs.py [URL of the HTTP port]
"""

import sys

import boto3  # type: ignore[import-untyped]

sqs = boto3.resource(
    "sqs",
    endpoint_url=sys.argv[1] if sys.argv[1:] else "http://127.0.0.1:7471",
    region_name="us-east-1",
    aws_access_key_id="any",  # with --auth-file, a key's ID and SECRET
    aws_secret_access_key="any",
)
orders = sqs.create_queue(QueueName="orders.fifo", Attributes={"FifoQueue": "true"})

for step in "pay", "pack", "ship":
    orders.send_message(MessageBody=step, MessageGroupId="order-7", MessageDeduplicationId=step)

while messages := orders.receive_messages(MaxNumberOfMessages=10, WaitTimeSeconds=1):
    for message in messages:
        print(message.body)
        message.delete()
